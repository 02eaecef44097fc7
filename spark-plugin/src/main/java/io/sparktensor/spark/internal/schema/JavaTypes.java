package io.sparktensor.spark.internal.schema;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.udt.internal.TensorFields;
import java.lang.invoke.MethodType;
import java.sql.Date;
import java.sql.Timestamp;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.jspecify.annotations.Nullable;

/** Finds the Spark type of a batch's column. */
public final class JavaTypes {
  private static final Map<Class<?>, DataType> SIMPLE =
      Map.ofEntries(
          Map.entry(Boolean.class, DataTypes.BooleanType),
          Map.entry(Byte.class, DataTypes.ByteType),
          Map.entry(Short.class, DataTypes.ShortType),
          Map.entry(Integer.class, DataTypes.IntegerType),
          Map.entry(Long.class, DataTypes.LongType),
          Map.entry(Float.class, DataTypes.FloatType),
          Map.entry(Double.class, DataTypes.DoubleType),
          Map.entry(String.class, DataTypes.StringType),
          Map.entry(byte[].class, DataTypes.BinaryType),
          Map.entry(Date.class, DataTypes.DateType),
          Map.entry(LocalDate.class, DataTypes.DateType),
          Map.entry(Timestamp.class, DataTypes.TimestampType),
          Map.entry(Instant.class, DataTypes.TimestampType),
          Map.entry(LocalDateTime.class, DataTypes.TimestampNTZType));

  private JavaTypes() {}

  /** Returns the type that a value's class alone implies, if any. */
  public static @Nullable DataType of(Object value) {
    if (value instanceof List<?> list) {
      DataType element = firstOf(list);
      return element == null ? null : DataTypes.createArrayType(element);
    }
    Class<?> type = value.getClass();
    if (type.isArray() && !SIMPLE.containsKey(type)) {
      DataType element =
          SIMPLE.get(MethodType.methodType(type.getComponentType()).wrap().returnType());
      return element == null ? null : DataTypes.createArrayType(element);
    }
    return SIMPLE.get(type);
  }

  /** Returns the field that a column becomes, or null if its values do not tell. */
  public static @Nullable StructField field(Column column) {
    ColumnType type = column.type();
    if (type.isTensor()) {
      return type.origin() instanceof StructField field
          ? new StructField(
              field.name(),
              TensorFields.type(type.spec().kind()),
              field.nullable(),
              field.metadata())
          : TensorFields.field(type.name(), column.spec());
    }
    if (type.origin() instanceof StructField field) {
      return field;
    }
    DataType found =
        type.form() == ColumnType.Form.NUMBER
            ? Schemas.sparkType(type.spec().dtype().orElseThrow())
            : firstOf(column.values());
    return found == null ? null : DataTypes.createStructField(type.name(), found, true);
  }

  public static StructField require(Column column) {
    StructField field = field(column);
    if (field == null) {
      throw new TensorException(
          "The values of column \"%s\" do not show a Spark type. Use numbers, strings, bytes, dates or lists of those, not all null; or declare a schema."
              .formatted(column.name()));
    }
    return field;
  }

  private static @Nullable DataType firstOf(List<?> values) {
    for (Object value : values) {
      DataType type = value == null ? null : of(value);
      if (type != null) {
        return type;
      }
    }
    return null;
  }
}
