package io.sparktensor.spark.internal.sql.expressions;

import java.io.Serializable;
import java.util.List;
import java.util.function.Function;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/** A function of values in Catalyst's internal forms. It never sees null, and may return it. */
public interface Kernel extends Function<Object[], @Nullable Object>, Serializable {
  /** Returns its name in query plans. */
  String name();

  /** Returns the constants that it was made with, as plans print them. */
  default List<String> options() {
    return List.of();
  }

  DataType resultType();

  @Override
  @Nullable Object apply(Object[] arguments);
}
