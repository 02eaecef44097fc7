package io.sparktensor.spark.internal.catalyst;

import org.apache.spark.sql.Column;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.classic.ExpressionUtils;

/** What differs between Spark lines; this is Spark 4's. */
final class Shim {
  private Shim() {}

  static Expression expression(Column column) {
    return ExpressionUtils.expression(column);
  }

  static Column column(Expression expression) {
    return ExpressionUtils.column(expression);
  }
}
