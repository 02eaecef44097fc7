package io.sparktensor.spark.internal.source;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.IpcArray;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.util.ArrayBasedMapData;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;

/** The Spark type of an Arrow field that is no tensor, and how to read its values. */
record IpcValues(DataType type, Reader reader) {
  interface Reader {
    /** Returns a value that is not null. */
    Object read(IpcArray array, long index) throws IOException;

    default @Nullable Object orNull(IpcArray array, long index) throws IOException {
      if (array.isNull(index)) {
        return null;
      }
      IpcArray.Entry entry = array.lookUp(index);
      return entry == null ? read(array, index) : orNull(entry.values(), entry.index());
    }
  }

  static IpcValues of(IpcField field) {
    return switch (field.type()) {
      case NULL -> new IpcValues(DataTypes.NullType, IpcArray::integer);
      case BOOL, INT, FLOATING_POINT ->
          new IpcValues(
              Schemas.sparkType(requireNonNull(field.dtype())),
              (array, index) -> Lists.write(array.elements(index, new int[0])));
      case UTF8, LARGE_UTF8, UTF8_VIEW ->
          new IpcValues(
              DataTypes.StringType, (array, index) -> UTF8String.fromBytes(array.bytes(index)));
      case BINARY, LARGE_BINARY, BINARY_VIEW, FIXED_SIZE_BINARY ->
          new IpcValues(DataTypes.BinaryType, IpcArray::bytes);
      case DATE -> date(field.unit());
      case TIMESTAMP ->
          micros(
              field.hasTimeZone() ? DataTypes.TimestampType : DataTypes.TimestampNTZType,
              field.unit());
      case DURATION -> micros(DataTypes.createDayTimeIntervalType(), field.unit());
      case INTERVAL -> months(field);
      case DECIMAL -> decimal(field.precision(), field.scale());
      case LIST, LARGE_LIST, FIXED_SIZE_LIST -> list(of(field.children().get(0)));
      case MAP -> map(field.children().get(0).children());
      case STRUCT -> struct(field.children());
      default -> throw unsupported(field.type().toString());
    };
  }

  private static IpcValues date(TimeUnit unit) {
    long perDay = unit.convert(1, TimeUnit.DAYS);
    return new IpcValues(
        DataTypes.DateType,
        (array, index) -> {
          long day = Math.floorDiv(array.integer(index), perDay);
          CorruptFile.check(day == (int) day, "a date is millions of years away");
          return (int) day;
        });
  }

  private static IpcValues months(IpcField field) {
    if (field.width() != Integer.BYTES) {
      throw unsupported("interval with days");
    }
    return new IpcValues(
        DataTypes.createYearMonthIntervalType(), (array, index) -> (int) array.integer(index));
  }

  private static IpcValues micros(DataType type, TimeUnit unit) {
    return new IpcValues(
        type,
        (array, index) -> {
          long stored = array.integer(index);
          long micros = unit.toMicros(stored);
          if (unit.convert(micros, TimeUnit.MICROSECONDS) != stored) {
            throw new TensorException(
                "A time is finer than Spark's microseconds, or beyond their range. Round it, or leave the column out with the option columns.");
          }
          return micros;
        });
  }

  private static IpcValues decimal(int precision, int scale) {
    if (precision < 1
        || precision > DecimalType.MAX_PRECISION()
        || scale < 0
        || scale > precision) {
      throw unsupported("decimal(" + precision + ", " + scale + ")");
    }
    return new IpcValues(
        DataTypes.createDecimalType(precision, scale),
        (array, index) -> {
          byte[] little = array.bytes(index);
          CorruptFile.check(little.length > 0, "a decimal has no width");
          byte[] big = new byte[little.length];
          IntStream.range(0, big.length).forEach(i -> big[i] = little[big.length - 1 - i]);
          BigDecimal value = new BigDecimal(new BigInteger(big), scale);
          CorruptFile.check(
              value.precision() <= precision, "a decimal has more digits than its type");
          return Decimal.apply(value, precision, scale);
        });
  }

  private static IpcValues list(IpcValues element) {
    return new IpcValues(
        DataTypes.createArrayType(element.type),
        (array, index) -> element.part(array, index, array.children().get(0)));
  }

  private static IpcValues map(List<IpcField> entry) {
    CorruptFile.check(entry.size() == 2, "a map has no keys and values");
    IpcValues key = of(entry.get(0));
    IpcValues value = of(entry.get(1));
    return new IpcValues(
        DataTypes.createMapType(key.type, value.type),
        (array, index) -> {
          List<IpcArray> sides = array.children().get(0).children();
          return new ArrayBasedMapData(
              key.part(array, index, sides.get(0)), value.part(array, index, sides.get(1)));
        });
  }

  private static IpcValues struct(List<IpcField> fields) {
    List<IpcValues> members = fields.stream().map(IpcValues::of).toList();
    return new IpcValues(
        new StructType(
            IntStream.range(0, fields.size())
                .mapToObj(
                    i ->
                        DataTypes.createStructField(
                            fields.get(i).name(), members.get(i).type, true))
                .toArray(StructField[]::new)),
        (array, index) -> {
          @Nullable Object[] values = new Object[members.size()];
          for (int i = 0; i < values.length; i++) {
            values[i] = members.get(i).reader.orNull(array.children().get(i), index);
          }
          return new GenericInternalRow(values);
        });
  }

  /** Returns the elements that one row of a list has in {@code values}. */
  private ArrayData part(IpcArray list, long index, IpcArray values) throws IOException {
    long start = list.start(index);
    @Nullable Object[] elements = new Object[list.count(index, start)];
    for (int i = 0; i < elements.length; i++) {
      elements[i] = reader.orNull(values, start + i);
    }
    return new GenericArrayData(elements);
  }

  private static TensorException unsupported(String type) {
    return new TensorException(
        "Spark has no type for Arrow's "
            + type
            + ". Convert it, or leave it out with the option columns.");
  }
}
