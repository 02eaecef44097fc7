package io.sparktensor.internal.formats;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.tensor.Cells;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Tensors that are stored as one list for each axis: Hugging Face's {@code Array2D} to {@code
 * Array5D}, and lists of float16, for which Spark has no type.
 */
public record ListedTensor(TensorSpec spec) {
  /** Returns null for a field that is not of Hugging Face's types, or holds no numbers. */
  public static @Nullable ListedTensor of(IpcField field) {
    if (!field.extensionName().startsWith("datasets.features.features.Array")) {
      return null;
    }
    JsonNode notes =
        ForeignJson.parse(
            StandardCharsets.UTF_8.decode(field.metadata(ArrowTypes.METADATA_KEY)).toString());
    int[] shape = new int[notes.path(0).size()];
    Arrays.setAll(shape, axis -> notes.path(0).path(axis).asInt(TensorSpec.ANY));
    List<IpcField> levels = levels(field);
    CorruptFile.check(
        shape.length > 0 && levels.size() == shape.length + 1,
        "an array has not a list for each axis");
    DType dtype = levels.get(shape.length).dtype();
    return dtype == null ? null : of(dtype, shape);
  }

  /** Returns null for a field that is no list of float16, of any depth. */
  public static @Nullable ListedTensor ofHalves(IpcField field) {
    List<IpcField> levels = levels(field);
    int[] shape =
        levels.stream()
            .limit(levels.size() - 1L)
            .mapToInt(
                list -> list.type() == IpcType.FIXED_SIZE_LIST ? list.fixedSize() : TensorSpec.ANY)
            .toArray();
    return shape.length > 0 && levels.get(shape.length).dtype() == DType.FLOAT16
        ? of(DType.FLOAT16, shape)
        : null;
  }

  public static ListedTensor of(DType dtype, int[] shape) {
    return new ListedTensor(
        Arrays.stream(shape).anyMatch(length -> length == TensorSpec.ANY)
            ? TensorSpec.ragged(dtype, shape)
            : TensorSpec.fixed(dtype, shape));
  }

  private static List<IpcField> levels(IpcField field) {
    return Stream.iterate(
            field, Objects::nonNull, each -> each.type().isList() ? each.children().get(0) : null)
        .toList();
  }

  /** Starts on one row, with the lengths that all rows have. */
  public int[] declared() {
    return spec.shape().orElseThrow().clone();
  }

  /** Notes the length of one of a row's lists. */
  public static void settle(int[] shape, int axis, long length) {
    if (shape[axis] != TensorSpec.ANY && shape[axis] != length) {
      throw new TensorException(
          "A row has a list of %d on axis %d, where a tensor needs %d. Pad or flatten its lists, and write it again."
              .formatted(length, axis, shape[axis]));
    }
    shape[axis] = Math.toIntExact(length);
  }

  /** Lists do not show the lengths that follow an empty axis. */
  public static int[] complete(int[] shape) {
    return Arrays.stream(shape).map(length -> Math.max(0, length)).toArray();
  }

  /** Returns the cell of a row that is not null. */
  public byte[] read(IpcArray column, long row) throws IOException {
    int[] shape = declared();
    IpcArray level = column;
    long from = row;
    long to = row + 1;
    for (int axis = 0; axis < shape.length; axis++) {
      for (long list = from; list < to; list++) {
        if (level.isNull(list)) {
          throw ForeignTensor.nullElement();
        }
        settle(shape, axis, level.count(list, level.start(list)));
      }
      long end = from == to ? 0 : level.start(to);
      from = from == to ? 0 : level.start(from);
      to = end;
      level = level.children().get(0);
    }
    return Cells.encode(level.elements(from, complete(shape)));
  }
}
