package io.sparktensor.internal.table;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.IpcTypes;
import io.sparktensor.internal.parquet.ColumnValues;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/**
 * Makes tensors from a decoded column of nested lists, or of structs with data and a shape. That is
 * how our plain form, Hugging Face's {@code Array2D} to {@code Array5D} and lists of float16 are
 * stored.
 */
public final class ListTensors {
  private final TensorSpec spec;
  private final Field field;
  private final DType stored;

  /** The positions of a struct's data and shape, or -1 for nested lists. */
  private final int data;

  private final int shape;

  ListTensors(Field field, TensorSpec spec) {
    boolean isStruct = field.getType() instanceof ArrowType.Struct;
    this.spec = spec;
    this.field = field;
    this.stored = dtype(field);
    this.data = isStruct ? part(field, ForeignTensor.DATA) : -1;
    this.shape = isStruct ? part(field, ForeignTensor.SHAPE) : -1;
  }

  /** Reads tensors stored as one list for each axis. The spec needs a dtype and a rank. */
  public static ListTensors of(TensorSpec spec) {
    Field field = IpcTypes.number("item", spec.dtype().orElseThrow());
    for (int axis = 0; axis < spec.shape().orElseThrow().length; axis++) {
      field = ArrowTypes.list("item", field);
    }
    return new ListTensors(field, spec);
  }

  /** Returns the type to which the lists must be decoded. */
  public Field field() {
    return field;
  }

  void add(BlockColumn lists, int rows, ColumnBuilder to) {
    for (int row = 0; row < rows; row++) {
      to.addTensor(lists.isNull(row) ? null : tensor(lists, row));
    }
  }

  /** Reads some rows as cells, and refuses a row whose shape does not match the spec. */
  public ColumnValues cells(FileRange.Rows rows, ColumnCursor.Decoder decoder) {
    ColumnCursor lists = new ColumnCursor(field, rows, decoder);
    return new ColumnValues() {
      @Override
      public void next() throws IOException {
        byte[] cell = nextCopy();
        isNull = cell == null;
        bytes = cell == null ? bytes : cell;
        length = bytes.length;
      }

      @Override
      public byte @Nullable [] nextCopy() throws IOException {
        return lists.next((values, row) -> Cells.encode(matching(values, row)));
      }

      @Override
      public void addNext(int count, ColumnBuilder to) throws IOException {
        for (int row = 0; row < count; row++) {
          to.addTensor(lists.next(ListTensors.this::matching));
        }
      }
    };
  }

  private TensorView matching(BlockColumn lists, int row) {
    TensorView tensor = tensor(lists, row);
    if (!Shapes.matches(spec.shape().orElseThrow(), tensor.shape(), tensor.shape().length)) {
      throw new TensorException(
          "A row's lists have the shape %s, and its column is %s. Pad or flatten its lists, and write it again."
              .formatted(Shapes.format(tensor.shape()), spec));
    }
    return tensor;
  }

  /** Refuses values that the declared dtype cannot hold, since any tool may have written them. */
  private TensorView tensor(BlockColumn column, int row) {
    TensorView tensor;
    if (data < 0) {
      tensor = read(field, stored, column, row);
      tensor = tensor.size() == 0 ? completed(tensor, spec) : tensor;
    } else {
      tensor = read(field.getChildren().get(data), stored, column.child(data), row);
      Field axes = field.getChildren().get(shape);
      TensorView lengths = read(axes, dtype(axes), column.child(shape), row);
      tensor = tensor.reshape(JavaArrays.toFlat(Cast.of(lengths, DType.INT32), int[].class));
    }
    return exactly(tensor, spec.dtype().orElse(stored));
  }

  /** Returns the dtype of the stored elements. */
  static DType dtype(Field field) {
    if (field.getType() instanceof ArrowType.Struct) {
      return dtype(field.getChildren().get(part(field, ForeignTensor.DATA)));
    }
    DType dtype =
        field.getType().equals(IpcTypes.SPARK_UINT64) ? DType.UINT64 : TableColumn.dtypeIn(field);
    if (dtype == null) {
      throw new TensorException(
          "It is declared a tensor, and holds no numbers. Leave it out with select.");
    }
    return dtype;
  }

  private static int part(Field struct, String name) {
    int index = struct.getChildren().stream().map(Field::getName).toList().indexOf(name);
    CorruptFile.check(index >= 0, "a ragged tensor lacks its data or its shape");
    return index;
  }

  /** Returns a row as a view, since its elements are contiguous however deep its lists are. */
  private static TensorView read(Field field, DType dtype, BlockColumn column, int row) {
    int[] lengths = new int[0];
    Field type = field;
    BlockColumn level = column;
    int from = row;
    int to = row + 1;
    while (true) {
      if (level.hasNulls() && IntStream.range(from, to).anyMatch(level::isNull)) {
        throw ForeignTensor.nullElement();
      }
      if (type.getChildren().isEmpty()) {
        break;
      }
      lengths = Arrays.copyOf(lengths, lengths.length + 1);
      lengths[lengths.length - 1] = length(level, from, to, lengths.length - 1);
      from = level.start(from);
      to = level.start(to);
      level = level.child(0);
      type = type.getChildren().get(0);
    }

    if (!type.getType().equals(IpcTypes.SPARK_UINT64)) {
      return new TensorView(dtype, lengths, level.data(), level.start(from), Lease.FOREVER);
    }
    TensorView narrow = TensorView.allocate(DType.UINT64, lengths);
    for (int i = from; i < to; i++) {
      if (level.data().getLong(level.start(i) + Long.BYTES) != 0) {
        throw inexact(DType.UINT64);
      }
      narrow.buffer().putLong((i - from) * Long.BYTES, level.data().getLong(level.start(i)));
    }
    return narrow;
  }

  private static int length(BlockColumn lists, int from, int to, int axis) {
    int length = from == to ? 0 : lists.start(from + 1) - lists.start(from);
    for (int i = from + 1; i < to; i++) {
      if (lists.start(i + 1) - lists.start(i) != length) {
        throw new TensorException(
            "A row's arrays are not rectangular: axis %d has the lengths %d and %d. Write it again."
                .formatted(axis, length, lists.start(i + 1) - lists.start(i)));
      }
    }
    return length;
  }

  /** Takes the lengths after an empty axis from the spec, since the lists do not show them. */
  private static TensorView completed(TensorView empty, TensorSpec spec) {
    int[] shape = empty.shape().clone();
    int[] declared = spec.shape().orElse(shape);
    for (int axis = 1; axis < Math.min(shape.length, declared.length); axis++) {
      if (empty.shape()[axis - 1] == 0) {
        shape[axis] = Math.max(0, declared[axis]);
      }
    }
    return TensorView.allocate(empty.dtype(), shape);
  }

  private static TensorView exactly(TensorView stored, DType dtype) {
    TensorView narrow = Cast.of(stored, dtype);
    TensorView back = Cast.of(narrow, stored.dtype());
    // By value too, since a NaN may come back with other bits.
    if (dtype != stored.dtype()
        && !back.bytes().equals(stored.bytes())
        && !(dtype.isFloating() && Arrays.equals(doubles(back), doubles(stored)))) {
      throw inexact(dtype);
    }
    return narrow;
  }

  private static double[] doubles(TensorView view) {
    return JavaArrays.toFlat(Cast.of(view, DType.FLOAT64), double[].class);
  }

  private static TensorException inexact(DType dtype) {
    return new TensorException(
        "It is declared %s, which does not hold its values. Write it again.".formatted(dtype));
  }
}
