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
import org.apache.spark.sql.execution.SparkPlan;
import org.jspecify.annotations.Nullable;

/** What differs between Spark lines; this is Spark 3.5's. */
public final class Shim {
  private Shim() {}

  public static Expression expression(Column column) {
    return column.expr();
  }

  public static Column column(Expression expression) {
    return new Column(expression);
  }

  public static Dataset<Row> frame(SparkSession spark, LogicalPlan plan) {
    return Dataset.ofRows(spark, plan);
  }

  public static SparkSessionExtensions extensions(SparkSession spark) {
    return spark.extensions();
  }

  public static SparkSession session(SparkPlan plan) {
    return plan.session();
  }

  /** Sets whether a column has statistics, if the Parquet library can leave them out. */
  public static ParquetProperties.Builder withStatistics(
      ParquetProperties.Builder builder, String column, boolean enabled) {
    return builder;
  }

  public static boolean hasStatistics(ParquetProperties settings, ColumnDescriptor column) {
    return true;
  }

  /** Returns null if the Parquet library has no float16. */
  public static @Nullable LogicalTypeAnnotation parquetFloat16() {
    return null;
  }
}
