package io.sparktensor.spark.internal.catalyst;

import java.io.Serializable;
import java.util.function.Function;
import org.apache.spark.sql.types.DataType;

/** A function of one value, in Catalyst's internal forms. It never sees or returns null. */
public interface Kernel extends Function<Object, Object>, Serializable {
  /** Returns its name in query plans. */
  String name();

  DataType resultType();
}
