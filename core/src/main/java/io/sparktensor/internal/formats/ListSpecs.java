package io.sparktensor.internal.formats;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.arrow.ArrowTypes;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Recognizes the Arrow fields whose nested lists are tensors, with one list for each axis. */
public final class ListSpecs {
  private ListSpecs() {}

  /** Returns the spec of a Hugging Face {@code Array2D} to {@code Array5D}, or else null. */
  public static @Nullable TensorSpec ofHuggingFace(IpcField field) {
    if (!field.extensionName().startsWith("datasets.features.features.Array")) {
      return null;
    }
    JsonNode metadata =
        ForeignJson.parse(
            StandardCharsets.UTF_8.decode(field.metadata(ArrowTypes.METADATA_KEY)).toString());
    int[] shape = new int[metadata.path(0).size()];
    Arrays.setAll(shape, axis -> metadata.path(0).path(axis).asInt(TensorSpec.ANY));
    List<IpcField> levels = levels(field);
    CorruptFile.check(
        shape.length > 0 && levels.size() == shape.length + 1,
        "an array has not a list for each axis");
    DType dtype = levels.get(shape.length).dtype();
    return dtype == null ? null : of(dtype, shape);
  }

  /** Returns the spec of lists of float16, for which Spark has no type, or else null. */
  public static @Nullable TensorSpec ofFloat16(IpcField field) {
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

  private static TensorSpec of(DType dtype, int[] shape) {
    return Arrays.stream(shape).anyMatch(length -> length == TensorSpec.ANY)
        ? TensorSpec.ragged(dtype, shape)
        : TensorSpec.fixed(dtype, shape);
  }

  private static List<IpcField> levels(IpcField field) {
    return Stream.iterate(
            field, Objects::nonNull, each -> each.type().isList() ? each.children().get(0) : null)
        .toList();
  }
}
