package io.sparktensor.internal.table;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;

/** Makes tensors of a decoded column of nested lists, or of structs of data and a shape. */
final class ListTensors {
  /** What Spark has for uint64. */
  static final ArrowType SPARKS_UINT64 = new ArrowType.Decimal(20, 0, 128);

  private ListTensors() {}

  /** Refuses rows that the column's dtype does not hold exactly: anyone may have written them. */
  static void add(TableColumn column, BlockColumn lists, int rows, ColumnBuilder to) {
    TensorSpec spec = column.type().spec();
    Field field = column.field();
    boolean shaped = field.getType() instanceof ArrowType.Struct;
    int data = shaped ? part(field, ForeignTensor.DATA) : 0;
    int shape = shaped ? part(field, ForeignTensor.SHAPE) : 0;
    Field elements = shaped ? field.getChildren().get(data) : field;
    DType stored = dtype(elements);
    RowPointer span = new RowPointer();
    for (int row = 0; row < rows; row++) {
      if (lists.isNull(row)) {
        to.addNull();
        continue;
      }
      TensorView tensor = read(elements, stored, shaped ? lists.child(data) : lists, row);
      if (shaped) {
        Field axes = field.getChildren().get(shape);
        TensorView lengths = read(axes, dtype(axes), lists.child(shape), row);
        tensor = tensor.reshape(JavaArrays.toFlat(Cast.of(lengths, DType.INT32), int[].class));
      } else if (tensor.size() == 0) {
        tensor = completed(tensor, spec);
      }
      span.point(exactly(tensor, spec.dtype().orElse(stored)));
      to.addTensor(span);
    }
  }

  /** Returns that of the stored elements. */
  static DType dtype(Field field) {
    if (field.getType() instanceof ArrowType.Struct) {
      return dtype(field.getChildren().get(part(field, ForeignTensor.DATA)));
    }
    DType dtype = field.getType().equals(SPARKS_UINT64) ? DType.UINT64 : TableColumn.dtypeIn(field);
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

  /** The elements of a row lie together, however deep its lists are. */
  private static TensorView read(Field field, DType dtype, BlockColumn column, int row) {
    IntStream.Builder shape = IntStream.builder();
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
      shape.add(length(level, from, to));
      from = level.start(from);
      to = level.start(to);
      level = level.child(0);
      type = type.getChildren().get(0);
    }
    int[] lengths = shape.build().toArray();
    if (!type.getType().equals(SPARKS_UINT64)) {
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

  private static int length(BlockColumn lists, int from, int to) {
    int length = from == to ? 0 : lists.start(from + 1) - lists.start(from);
    for (int i = from + 1; i < to; i++) {
      if (lists.start(i + 1) - lists.start(i) != length) {
        throw new TensorException(
            "A row's arrays are not rectangular: one axis has the lengths %d and %d. Write it again."
                .formatted(length, lists.start(i + 1) - lists.start(i)));
      }
    }
    return length;
  }

  /** Lists do not show the lengths that follow an empty axis. */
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
