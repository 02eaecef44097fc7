package io.sparktensor.spark.internal.compat;

import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.ParquetProperties;
import org.apache.parquet.schema.LogicalTypeAnnotation;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.classic.ExpressionUtils;
import org.apache.spark.sql.execution.SparkPlan;
import org.jspecify.annotations.Nullable;

/** What differs between Spark lines; this is Spark 4's. */
public final class Shim {
  private Shim() {}

  public static Expression expression(Column column) {
    return ExpressionUtils.expression(column);
  }

  public static Column column(Expression expression) {
    return ExpressionUtils.column(expression);
  }

  public static Dataset<Row> frame(SparkSession spark, LogicalPlan plan) {
    return org.apache.spark.sql.classic.Dataset.ofRows(
        (org.apache.spark.sql.classic.SparkSession) spark, plan);
  }

  public static SparkSessionExtensions extensions(SparkSession spark) {
    return ((org.apache.spark.sql.classic.SparkSession) spark).extensions();
  }

  public static SparkSession session(SparkPlan plan) {
    return plan.session();
  }

  /** Sets whether a column has statistics, if the Parquet library can leave them out. */
  public static ParquetProperties.Builder withStatistics(
      ParquetProperties.Builder builder, String column, boolean enabled) {
    return builder.withStatisticsEnabled(column, enabled);
  }

  public static boolean hasStatistics(ParquetProperties settings, ColumnDescriptor column) {
    return settings.getStatisticsEnabled(column);
  }

  /** Returns null if the Parquet library has no float16. */
  public static @Nullable LogicalTypeAnnotation parquetFloat16() {
    return LogicalTypeAnnotation.float16Type();
  }
}
