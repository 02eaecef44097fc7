package io.sparktensor.spark.internal.source.values;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.block.Scalars;
import io.sparktensor.internal.parquet.ArrayValues;
import io.sparktensor.internal.table.ColumnCursor;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters;
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.catalyst.util.ArrayBasedMapData;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.UserDefinedType;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.CalendarInterval;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;

/** Writes one Spark type's values from an unsafe row into a block, and reads them back. */
public record ValueForm(Writer writer, ColumnCursor.Reader<Object> reader) {

  private static final long NANOS_PER_MICRO = 1000;

  interface Writer {
    void write(SpecializedGetters from, int index, ColumnBuilder to);
  }

  public void write(SpecializedGetters from, int index, ColumnBuilder to) {
    if (from.isNullAt(index)) {
      to.addNull();
    } else {
      writer.write(from, index, to);
    }
  }

  /** Returns Catalyst's form of a value, which shares nothing with the block. */
  public @Nullable Object read(BlockColumn from, int row) {
    return from.isNull(row) ? null : reader.read(from, row);
  }

  public static ValueForm of(DataType type) {
    if (type instanceof UserDefinedType<?> udt) {
      return of(udt.sqlType());
    }
    if (type instanceof ArrayType array) {
      return array(array.elementType());
    }
    if (type instanceof StructType struct) {
      return struct(Arrays.stream(struct.fields()).map(field -> of(field.dataType())).toList());
    }
    if (type instanceof MapType map) {
      return map(of(map.keyType()), of(map.valueType()));
    }
    ValueForm leaf = leaf(type);
    return leaf == null ? opaque(type) : leaf;
  }

  /** Returns whether a leaf type has no Arrow form, and so is kept as Spark's own bytes. */
  static boolean isOpaque(DataType type) {
    return leaf(type) == null;
  }

  private static @Nullable ValueForm leaf(DataType type) {
    if (type instanceof StringType || type.equals(DataTypes.BinaryType)) {
      return new ValueForm(
          ValueForm::writeBytes,
          type instanceof StringType
              ? (from, row) -> UTF8String.fromBytes(from.bytesOf(row))
              : BlockColumn::bytesOf);
    }
    if (type instanceof DecimalType decimal) {
      return decimal(decimal.precision(), decimal.scale());
    }
    if (type.equals(DataTypes.CalendarIntervalType)) {
      return interval();
    }
    if (type.equals(DataTypes.NullType)) {
      return new ValueForm((from, index, to) -> to.addNull(), BlockColumn::bytesOf);
    }
    DType dtype = Schemas.elementDType(type);
    if (dtype == null && UnsafeRow.isFixedLength(type)) {
      // Dates, times and intervals.
      dtype = type.defaultSize() == Integer.BYTES ? DType.INT32 : DType.INT64;
    }
    return dtype == null ? null : number(dtype);
  }

  private static ValueForm number(DType dtype) {
    Writer bits =
        switch (dtype.bytes()) {
          case 1 -> (from, index, to) -> to.addBits(from.getByte(index));
          case 2 -> (from, index, to) -> to.addBits(from.getShort(index));
          case 4 -> (from, index, to) -> to.addBits(from.getInt(index));
          default -> (from, index, to) -> to.addBits(from.getLong(index));
        };
    return new ValueForm(bits, (from, row) -> Elements.box(dtype, from.data(), from.start(row)));
  }

  private static void writeBytes(SpecializedGetters from, int index, ColumnBuilder to) {
    // This is a view, where getBinary would copy.
    UTF8String value = from.getUTF8String(index);
    if (value.getBaseObject() instanceof byte[] bytes) {
      to.addBytes(
          bytes, (int) (value.getBaseOffset() - Platform.BYTE_ARRAY_OFFSET), value.numBytes());
    } else {
      to.addBytes(value.getBytes(), 0, value.numBytes());
    }
  }

  private static ValueForm decimal(int precision, int scale) {
    return new ValueForm(
        (from, index, to) -> {
          BigInteger unscaled =
              from.getDecimal(index, precision, scale).toJavaBigDecimal().unscaledValue();
          to.addDecimal(unscaled.longValue(), unscaled.shiftRight(Long.SIZE).longValue());
        },
        (from, row) ->
            Decimal.apply(
                Scalars.decimalAt(from.data(), from.start(row), scale), precision, scale));
  }

  private static ValueForm interval() {
    return new ValueForm(
        (from, index, to) -> {
          CalendarInterval value = from.getInterval(index);
          if (value.microseconds > Long.MAX_VALUE / NANOS_PER_MICRO
              || value.microseconds < Long.MIN_VALUE / NANOS_PER_MICRO) {
            throw new TensorException(
                "An interval has over 292 years in hours and less, which Arrow cannot hold. Give them as days, or cast it to a string.");
          }
          to.addValues(
              1,
              (out, at, one) ->
                  out.putInt(at, value.months)
                      .putInt(at + Integer.BYTES, value.days)
                      .putLong(at + Long.BYTES, value.microseconds * NANOS_PER_MICRO));
        },
        (from, row) -> {
          ByteBuffer in = TensorView.wrap(from.bytesOf(row));
          return new CalendarInterval(in.getInt(), in.getInt(), in.getLong() / NANOS_PER_MICRO);
        });
  }

  private static ValueForm opaque(DataType type) {
    ThreadLocal<UnsafeProjection> alone =
        ThreadLocal.withInitial(() -> UnsafeProjection.create(new DataType[] {type}));
    return new ValueForm(
        (from, index, to) -> {
          InternalRow row = new GenericInternalRow(new Object[] {from.get(index, type)});
          to.addBytes(alone.get().apply(row).getBytes());
        },
        (from, row) -> {
          byte[] bytes = from.bytesOf(row);
          UnsafeRow value = new UnsafeRow(1);
          value.pointTo(bytes, bytes.length);
          return value.get(0, type);
        });
  }

  private static ValueForm array(DataType type) {
    ValueForm element = of(type);
    DType dtype = Lists.depth(type) == 0 ? Schemas.elementDType(type) : null;
    return new ValueForm(
        (from, index, to) -> {
          ArrayData items = from.getArray(index);
          if (dtype != null
              && items instanceof UnsafeArrayData unsafe
              && unsafe.getBaseObject() instanceof byte[] bytes) {
            ArrayValues.addList(
                bytes,
                (int) (unsafe.getBaseOffset() - Platform.BYTE_ARRAY_OFFSET),
                dtype.bytes(),
                to);
          } else {
            element.writeAll(items, to.child(0));
            to.endRow();
          }
        },
        (from, row) -> element.readAll(from.child(0), from.start(row), from.start(row + 1)));
  }

  private static ValueForm map(ValueForm key, ValueForm value) {
    return new ValueForm(
        (from, index, to) -> {
          MapData map = from.getMap(index);
          ColumnBuilder entries = to.child(0);
          key.writeAll(map.keyArray(), entries.child(0));
          value.writeAll(map.valueArray(), entries.child(1));
          IntStream.range(0, map.numElements()).forEach(entry -> entries.endRow());
          to.endRow();
        },
        (from, row) ->
            new ArrayBasedMapData(
                key.readAll(from.child(0).child(0), from.start(row), from.start(row + 1)),
                value.readAll(from.child(0).child(1), from.start(row), from.start(row + 1))));
  }

  private static ValueForm struct(List<ValueForm> fields) {
    return new ValueForm(
        (from, index, to) -> {
          InternalRow struct = from.getStruct(index, fields.size());
          for (int i = 0; i < fields.size(); i++) {
            fields.get(i).write(struct, i, to.child(i));
          }
          to.endRow();
        },
        (from, row) -> {
          @Nullable Object[] values = new Object[fields.size()];
          Arrays.setAll(values, i -> fields.get(i).read(from.child(i), row));
          return new GenericInternalRow(values);
        });
  }

  private void writeAll(ArrayData items, ColumnBuilder to) {
    for (int i = 0; i < items.numElements(); i++) {
      write(items, i, to);
    }
  }

  private ArrayData readAll(BlockColumn items, int from, int to) {
    @Nullable Object[] values = new Object[to - from];
    Arrays.setAll(values, i -> read(items, from + i));
    return new GenericArrayData(values);
  }
}
