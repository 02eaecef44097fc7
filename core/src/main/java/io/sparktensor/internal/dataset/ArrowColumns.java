package io.sparktensor.internal.dataset;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.Span;
import io.sparktensor.internal.tensor.View;
import java.math.BigDecimal;
import java.nio.DoubleBuffer;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** Reads the columns of blocks by their Arrow types alone, where there is no Spark to ask. */
public final class ArrowColumns implements RowCodec {
  // The children of an MLlib vector.
  private static final int SIZE = 1;
  private static final int INDICES = 2;
  private static final int VALUES = 3;

  private final List<ColumnType> columns;
  private final Map<String, Field> fields = new HashMap<>();

  /**
   * @param stored the fields of any one block
   */
  public ArrowColumns(List<ColumnType> columns, List<Field> stored) {
    this.columns = columns;
    stored.forEach(field -> fields.put(field.getName(), field));
  }

  @Override
  public List<ColumnType> columns() {
    return columns;
  }

  @Override
  public ColumnLayout layout(int column) {
    return ColumnLayout.of(requireNonNull(fields.get(columns.get(column).name())));
  }

  @Override
  public long fingerprint() {
    return columns.stream().mapToLong(column -> column.name().hashCode()).reduce(0, Mix::of);
  }

  @Override
  public @Nullable Object value(int column, BlockColumn values, int row) {
    try {
      return read(values, row);
    } catch (TensorException e) {
      throw Failures.inColumn(columns.get(column).name(), e);
    }
  }

  private static @Nullable Object read(BlockColumn values, int row) {
    ColumnLayout layout = values.layout;
    if (values.isNull(row)) {
      return null;
    }
    if (layout.dtype != null) {
      return Elements.box(layout.dtype, values.data, values.start(row));
    }
    if (layout.kind == ColumnLayout.Kind.STRUCT) {
      Map<String, @Nullable Object> struct = new LinkedHashMap<>();
      values.children.forEach(child -> struct.put(child.layout.field.getName(), read(child, row)));
      return struct;
    }
    if (layout.kind != ColumnLayout.Kind.LIST) {
      return leaf(layout.field, values.bytesOf(row));
    }
    BlockColumn items = values.child(0);
    IntStream positions = IntStream.range(values.start(row), values.start(row + 1));
    if (layout.field.getType() instanceof ArrowType.Map) {
      Map<@Nullable Object, @Nullable Object> map = new LinkedHashMap<>();
      positions.forEach(at -> map.put(read(items.child(0), at), read(items.child(1), at)));
      return map;
    }
    return positions.<@Nullable Object>mapToObj(at -> read(items, at)).toList();
  }

  private static Object leaf(Field field, byte[] bytes) {
    String opaque = field.getMetadata().get(ColumnLayout.OPAQUE);
    if (opaque != null) {
      throw new TensorException(
          "It holds %s, which only Spark reads. Leave it out, or write it as a string."
              .formatted(opaque));
    }
    return Scalars.decode(field, bytes);
  }

  @Override
  public void locateList(int column, BlockColumn values, int row, Span span, @Nullable View fill) {
    if (values.layout.kind == ColumnLayout.Kind.STRUCT) {
      locateVector(values, row, span);
      return;
    }
    int rank = 0;
    for (BlockColumn level = values; isList(level); level = level.child(0)) {
      rank++;
    }
    int[] shape = new int[rank];
    measure(values, row, shape, 0);
    DType own = columns.get(column).spec().dtype().orElseThrow();
    View result = Cells.allocate(fill == null ? own : fill.dtype(), shape);
    copy(values, row, result, fill, span);
    span.point(result);
  }

  private static boolean isList(BlockColumn values) {
    return values.layout.kind == ColumnLayout.Kind.LIST;
  }

  private static void locateVector(BlockColumn vectors, int row, Span span) {
    vectors.child(VALUES).locateList(row, span);
    if (read(vectors.child(INDICES), row) instanceof List<?> indices) {
      int[] shape = {(Integer) requireNonNull(read(vectors.child(SIZE), row))};
      View dense = Cells.allocate(DType.FLOAT64, shape);
      DoubleBuffer out = dense.bytes().asDoubleBuffer();
      for (int i = 0; i < indices.size(); i++) {
        out.put((Integer) indices.get(i), span.buffer.getDouble(span.offset + i * Double.BYTES));
      }
      span.point(dense);
    }
  }

  /** Takes each axis's length from the first list on it; {@link #copy} checks the others. */
  private static void measure(BlockColumn lists, int row, int[] shape, int axis) {
    shape[axis] = lists.start(row + 1) - lists.start(row);
    if (axis + 1 < shape.length) {
      IntStream.range(lists.start(row), lists.start(row + 1))
          .filter(at -> !lists.child(0).isNull(at))
          .findFirst()
          .ifPresent(at -> measure(lists.child(0), at, shape, axis + 1));
    }
  }

  private static void copy(
      BlockColumn values, int row, View target, @Nullable View fill, Span scratch) {
    if (values.isNull(row)) {
      if (fill == null) {
        throw new TensorException(
            "An array has a null inside it, which a tensor cannot hold. Give a fill, or remove it.");
      }
      fill.repeatInto(target.buffer(), target.offset(), target.size());
      return;
    }
    if (!isList(values)) {
      Object number = requireNonNull(read(values, row));
      View scalar =
          number instanceof BigDecimal wide
              ? Cast.scalar(wide, DType.UINT64)
              : requireNonNull(Elements.unbox(number));
      Cast.of(scalar, target.dtype()).copyTo(target.buffer(), target.offset());
      return;
    }
    int length = values.start(row + 1) - values.start(row);
    if (length != target.shape()[0]) {
      throw new TensorException(
          "The arrays are not rectangular: one axis has the lengths %d and %d in one row. Pad them, or flatten them."
              .formatted(target.shape()[0], length));
    }
    if (values.locateList(row, scratch)) {
      Cast.of(scratch.view(), target.dtype()).copyTo(target.buffer(), target.offset());
      return;
    }
    for (int i = 0; i < length; i++) {
      copy(values.child(0), values.start(row) + i, target.at(i), fill, scratch);
    }
  }
}
