package io.sparktensor.spark.internal.compat;

import java.util.function.UnaryOperator;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.CatalystTypeConverters;
import org.apache.spark.sql.catalyst.expressions.GenericRowWithSchema;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;

/** Converts between the values of a {@code Row} and Catalyst's internal forms. */
public final class Values {
  private Values() {}

  public static UnaryOperator<@Nullable Object> toInternal(DataType type) {
    return CatalystTypeConverters.createToCatalystConverter(type)::apply;
  }

  public static UnaryOperator<@Nullable Object> toExternal(DataType type) {
    return CatalystTypeConverters.createToScalaConverter(type)::apply;
  }

  /** Returns a row that knows its field names, as the next function in a plan expects. */
  public static Row row(Object[] values, StructType schema) {
    return new GenericRowWithSchema(values, schema);
  }

  public static Object text(String value) {
    return UTF8String.fromString(value);
  }
}
