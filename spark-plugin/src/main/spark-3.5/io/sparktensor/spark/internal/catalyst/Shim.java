package io.sparktensor.spark.internal.catalyst;

import org.apache.spark.sql.Column;
import org.apache.spark.sql.catalyst.expressions.Expression;

/** What differs between Spark lines; this is Spark 3.5's. */
final class Shim {
  private Shim() {}

  static Expression expression(Column column) {
    return column.expr();
  }

  static Column column(Expression expression) {
    return new Column(expression);
  }
}
