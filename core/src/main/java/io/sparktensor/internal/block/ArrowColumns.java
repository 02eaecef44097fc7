package io.sparktensor.internal.block;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.NestedList;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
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

  /** {@code stored} are the Arrow fields of any one block. */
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
    return columns.stream().mapToLong(column -> column.name().hashCode()).reduce(0, SeededHash::of);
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
  public void locateList(
      int column, BlockColumn values, int row, RowPointer pointer, @Nullable TensorView fill) {
    if (values.layout.kind == ColumnLayout.Kind.STRUCT) {
      locateVector(values, row, pointer);
      return;
    }
    int rank = 0;
    for (BlockColumn level = values; isList(level); level = level.child(0)) {
      rank++;
    }
    DType own = columns.get(column).spec().dtype().orElseThrow();
    pointer.point(new Items(values, row, pointer).toTensor(rank, own, fill));
  }

  private static boolean isList(BlockColumn values) {
    return values.layout.kind == ColumnLayout.Kind.LIST;
  }

  private static void locateVector(BlockColumn vectors, int row, RowPointer pointer) {
    vectors.child(VALUES).locateList(row, pointer);
    if (read(vectors.child(INDICES), row) instanceof List<?> indices) {
      pointer.point(
          NestedList.dense(
              (Integer) requireNonNull(read(vectors.child(SIZE), row)),
              indices.stream().mapToInt(index -> (Integer) index).toArray(),
              i -> pointer.buffer.getDouble(pointer.offset + i * Double.BYTES)));
    }
  }

  private record Items(BlockColumn lists, int row, RowPointer scratch) implements NestedList {
    @Override
    public int length() {
      return lists.start(row + 1) - lists.start(row);
    }

    @Override
    public boolean isNull(int index) {
      return lists.child(0).isNull(lists.start(row) + index);
    }

    @Override
    public NestedList list(int index) {
      return new Items(lists.child(0), lists.start(row) + index, scratch);
    }

    @Override
    public Object number(int index) {
      return requireNonNull(read(lists.child(0), lists.start(row) + index));
    }

    @Override
    public @Nullable TensorView numbers() {
      return lists.locateList(row, scratch) ? scratch.view() : null;
    }
  }
}
