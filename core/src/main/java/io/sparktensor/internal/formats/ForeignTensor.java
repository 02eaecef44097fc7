package io.sparktensor.internal.formats;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.arrow.TensorMetadata;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.KernelBuffers;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Objects;
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The type of a column of Arrow's canonical tensors or of Ray's, in IPC or in Parquet.
 *
 * @param lengthType the type of the lengths in a ragged row's shape
 * @param shape as it is stored, before the permutation
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record ForeignTensor(
    TensorKind kind, DType dtype, DType lengthType, int[] shape, int @Nullable [] permutation) {
  public static final String DATA = "data";
  public static final String SHAPE = "shape";

  private static final Set<String> RAY_FIXED =
      Set.of("ray.data.arrow_tensor", "ray.data.arrow_tensor_v2");
  private static final String RAY_RAGGED = "ray.data.arrow_variable_shaped_tensor";

  private ForeignTensor(
      TensorKind kind, IpcField field, int[] shape, int @Nullable [] permutation) {
    this(
        kind,
        elementType(kind == TensorKind.FIXED ? field : child(field, DATA)),
        kind == TensorKind.FIXED ? DType.INT32 : elementType(child(field, SHAPE)),
        shape,
        permutation);
    CorruptFile.check(lengthType.isSignedInteger(), "its shapes are no integers");
    Shapes.size(dtype, Arrays.stream(shape).map(length -> Math.max(length, 0)).toArray());
    CorruptFile.check(
        permutation == null
            || Arrays.equals(
                Arrays.stream(permutation).sorted().toArray(),
                IntStream.range(0, shape.length).toArray()),
        "its permutation does not name each axis once");
  }

  /** Returns null for a field that is no tensor. */
  public static @Nullable ForeignTensor of(IpcField field) {
    String name = field.extensionName();
    ByteBuffer bytes = field.metadata(ArrowTypes.METADATA_KEY);
    if (RAY_FIXED.contains(name)) {
      return new ForeignTensor(TensorKind.FIXED, field, RayMetadata.ints(bytes), null);
    }
    if (name.equals(RAY_RAGGED)) {
      int[] rank = RayMetadata.ints(bytes);
      CorruptFile.check(rank.length == 1, "Ray's metadata holds no rank");
      return new ForeignTensor(TensorKind.RAGGED, field, anyShape(rank[0]), null);
    }
    if (!name.equals(ArrowTypes.FIXED) && !name.equals(ArrowTypes.VARIABLE)) {
      return null;
    }
    TensorMetadata metadata = new TensorMetadata(StandardCharsets.UTF_8.decode(bytes).toString());
    if (name.equals(ArrowTypes.FIXED)) {
      int[] shape = metadata.shape();
      if (shape == null) {
        throw CorruptFile.of("its tensor metadata has no shape");
      }
      return new ForeignTensor(TensorKind.FIXED, field, shape, metadata.permutation());
    }
    IpcField lengths = child(field, SHAPE);
    CorruptFile.check(lengths.type() == IpcType.FIXED_SIZE_LIST, "its shapes have no fixed rank");
    return new ForeignTensor(
        TensorKind.RAGGED,
        field,
        Objects.requireNonNullElse(metadata.uniformShape(), anyShape(lengths.fixedSize())),
        metadata.permutation());
  }

  public static TensorException nullElement() {
    return new TensorException(
        "A row has a null inside it, which a tensor cannot hold. Set it, or make the whole row null.");
  }

  public TensorSpec spec() {
    return TensorSpec.of(kind)
        .withDType(dtype)
        .withShape(
            permutation == null
                ? shape
                : Arrays.stream(permutation).map(axis -> shape[axis]).toArray());
  }

  /** Reads and checks the shape that a ragged row has stored with it. */
  public void readShape(ByteBuffer lengths, int at, int[] row) {
    boolean fits = true;
    for (int axis = 0; axis < row.length; axis++) {
      long length = KernelBuffers.getLong(lengthType, lengths, at + axis * lengthType.bytes());
      fits &= length >= 0 && length <= Integer.MAX_VALUE;
      row[axis] = (int) length;
    }
    if (!fits || !Shapes.matches(shape, row, row.length)) {
      long[] stored =
          JavaArrays.toFlat(
              new TensorView(lengthType, new int[] {row.length}, lengths, at, Lease.FOREVER),
              long[].class);
      throw CorruptFile.of(
          "a row has the shape %s, and its column %s"
              .formatted(Arrays.toString(stored), Shapes.format(shape)));
    }
  }

  /** Refuses a row whose elements do not fill its shape. */
  public void checkCount(int[] rowShape, long elements) {
    if (Shapes.size(dtype, rowShape) != elements) {
      throw CorruptFile.of(
          "a row of the shape %s has %d elements".formatted(Shapes.format(rowShape), elements));
    }
  }

  /** Applies the permutation, if there is one, and returns the cell. */
  public byte[] cell(TensorView stored) {
    return Cells.encode(permutation == null ? stored : stored.permute(permutation));
  }

  /** Returns a row of an IPC array as a cell, or null for a null. */
  public byte @Nullable [] read(IpcArray column, long row) throws IOException {
    if (column.isNull(row)) {
      return null;
    }
    IpcArray list = column;
    int[] rowShape = shape;
    if (kind == TensorKind.RAGGED) {
      list = child(column, DATA);
      IpcArray shapes = child(column, SHAPE);
      if (list.isNull(row) || shapes.isNull(row)) {
        throw nullElement();
      }
      long first = shapes.start(row);
      int rank = shapes.count(row, first);
      CorruptFile.check(rank == shape.length, "a row has another rank than its column");
      TensorView lengths = shapes.children().get(0).elements(first, new int[] {rank});
      rowShape = new int[rank];
      readShape(lengths.buffer(), lengths.offset(), rowShape);
    }
    long start = list.start(row);
    checkCount(rowShape, list.count(row, start));
    return cell(list.children().get(0).elements(start, rowShape));
  }

  private static DType elementType(IpcField list) {
    CorruptFile.check(
        list.type().isList() && !list.isDictionary(), "a tensor is not stored as a list");
    IpcField element = list.children().get(0);
    DType dtype = element.isDictionary() ? null : element.dtype();
    if (dtype == null) {
      throw new TensorException(
          "A tensor cannot hold "
              + element.type()
              + " values. Leave the column out with the option columns.");
    }
    return dtype;
  }

  private static int[] anyShape(int rank) {
    CorruptFile.check(rank >= 0 && rank <= TensorSpec.MAX_RANK, "it claims " + rank + " axes");
    int[] shape = new int[rank];
    Arrays.fill(shape, TensorSpec.ANY);
    return shape;
  }

  private static IpcField child(IpcField struct, String name) {
    return struct.children().stream()
        .filter(
            child ->
                struct.type() == IpcType.STRUCT
                    && !struct.isDictionary()
                    && child.name().equals(name))
        .findFirst()
        .orElseThrow(() -> CorruptFile.of("a variable-shape tensor lacks its field " + name));
  }

  private static IpcArray child(IpcArray struct, String name) {
    return struct.children().get(struct.field().children().indexOf(child(struct.field(), name)));
  }
}
