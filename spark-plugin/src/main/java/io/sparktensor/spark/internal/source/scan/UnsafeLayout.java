package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.DType;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.load.Mix;
import io.sparktensor.internal.load.RecordLayout;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Span;
import io.sparktensor.internal.tensor.View;
import io.sparktensor.spark.internal.compat.Values;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.Platform;
import org.jspecify.annotations.Nullable;

/**
 * Reads columns straight from the bytes of an {@code UnsafeRow}: null bits, then eight bytes per
 * field, which hold a number or else the offset and size of its data. Cells, numbers, flat arrays
 * and dense vectors are pointed at where they lie.
 */
public final class UnsafeLayout implements RecordLayout {
  private static final int VECTOR_FIELDS = 4;
  private static final int VECTOR_VALUES = 3;

  private final List<ColumnType> columns;
  private final DataType[] types;
  private final DType[] dtypes;
  private final boolean[] flat;
  private final List<UnaryOperator<@Nullable Object>> toExternal;
  private final int firstSlot;

  public UnsafeLayout(StructType schema) {
    this.columns = Schemas.columns(schema);
    this.types = Arrays.stream(schema.fields()).map(StructField::dataType).toArray(DataType[]::new);
    this.dtypes =
        columns.stream()
            .map(column -> column.spec().dtype().orElse(DType.BOOL))
            .toArray(DType[]::new);
    this.flat = new boolean[types.length];
    for (int i = 0; i < types.length; i++) {
      flat[i] =
          types[i] instanceof ArrayType && Lists.depth(types[i]) == 1 && dtypes[i] != DType.UINT64;
    }
    this.toExternal = Arrays.stream(types).map(Values::toExternal).toList();
    this.firstSlot = UnsafeRow.calculateBitSetWidthInBytes(types.length);
  }

  @Override
  public List<ColumnType> columns() {
    return columns;
  }

  @Override
  public long fingerprint() {
    return IntStream.range(0, types.length)
        .mapToLong(i -> (columns.get(i).name() + " " + types[i].catalogString()).hashCode())
        .reduce(0, Mix::of);
  }

  @Override
  public boolean locate(int column, ByteBuffer buffer, int start, Span span, @Nullable View fill) {
    if ((buffer.get(start + column / 8) >> (column % 8) & 1) != 0) {
      return false;
    }
    int slot = start + firstSlot + column * Long.BYTES;
    ColumnType.Form form = columns.get(column).form();
    if (form == ColumnType.Form.NUMBER) {
      span.rank = 0;
      span.point(dtypes[column], buffer, slot, 1);
      return true;
    }
    int size = buffer.getInt(slot);
    int data = start + buffer.getInt(slot + Integer.BYTES);
    if (form == ColumnType.Form.TENSOR) {
      Cells.locate(buffer, data, size, span);
    } else if (!pointAtList(column, buffer, data, span)) {
      span.point(Lists.read(copyOfList(column, buffer, data, size), types[column], fill));
    }
    return true;
  }

  @Override
  public @Nullable Object value(int column, ByteBuffer buffer, int start, int length) {
    if ((buffer.get(start + column / 8) >> (column % 8) & 1) != 0) {
      return null;
    }
    // A row of this field alone, so that a label beside an image does not copy the image.
    long slot = buffer.getLong(start + firstSlot + column * Long.BYTES);
    boolean inline = UnsafeRow.isFixedLength(types[column]);
    int size = inline ? 0 : (int) slot;
    int header = 2 * Long.BYTES;
    byte[] bytes = new byte[header + (size + 7) / 8 * 8];
    View.wrap(bytes).putLong(Long.BYTES, inline ? slot : (long) header << 32 | size);
    if (!inline) {
      buffer.get(start + (int) (slot >> 32), bytes, header, size);
    }
    UnsafeRow row = new UnsafeRow(1);
    row.pointTo(bytes, bytes.length);
    return toExternal.get(column).apply(row.get(0, types[column]));
  }

  private boolean pointAtList(int column, ByteBuffer buffer, int data, Span span) {
    if (flat[column]) {
      return pointAtArray(dtypes[column], buffer, data, span);
    }
    int slots = data + UnsafeRow.calculateBitSetWidthInBytes(VECTOR_FIELDS);
    boolean dense = !(types[column] instanceof ArrayType) && buffer.get(slots) == Lists.DENSE;
    return dense
        && pointAtArray(
            DType.FLOAT64,
            buffer,
            data + buffer.getInt(slots + VECTOR_VALUES * Long.BYTES + Integer.BYTES),
            span);
  }

  /** An array is its length, its null bits and its elements. Returns false if any is null. */
  private static boolean pointAtArray(DType dtype, ByteBuffer buffer, int array, Span span) {
    int length = (int) buffer.getLong(array);
    int elements = array + UnsafeArrayData.calculateHeaderPortionInBytes(length);
    for (int word = array + Long.BYTES; word < elements; word += Long.BYTES) {
      if (buffer.getLong(word) != 0) {
        return false;
      }
    }
    span.rank = 1;
    span.dims[0] = length;
    span.point(dtype, buffer, elements, length);
    return true;
  }

  private Object copyOfList(int column, ByteBuffer buffer, int data, int size) {
    byte[] bytes = new byte[size];
    buffer.get(data, bytes);
    if (types[column] instanceof ArrayType) {
      UnsafeArrayData array = new UnsafeArrayData();
      array.pointTo(bytes, Platform.BYTE_ARRAY_OFFSET, size);
      return array;
    }
    UnsafeRow vector = new UnsafeRow(VECTOR_FIELDS);
    vector.pointTo(bytes, size);
    return vector;
  }
}
