package io.sparktensor.spark.internal.compat;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.execution.datasources.HadoopFsRelation;
import org.apache.spark.sql.execution.datasources.LogicalRelation;
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat;
import scala.Tuple2;
import scala.runtime.AbstractPartialFunction;

/** Gives the option of {@link PageChecks} to each Parquet table in a plan. */
public final class CheckedScans extends AbstractPartialFunction<LogicalPlan, LogicalPlan> {
  private CheckedScans() {}

  static Dataset<Row> in(Dataset<Row> frame) {
    // A cached table is found by its plan, options and all, so those are looked up first.
    LogicalPlan plan = frame.queryExecution().withCachedData();
    LogicalPlan checked = in(plan);
    return checked.equals(plan) ? frame : Shim.frame(frame.sparkSession(), checked);
  }

  public static LogicalPlan in(LogicalPlan plan) {
    return plan.transformWithSubqueries(new CheckedScans());
  }

  @Override
  public boolean isDefinedAt(LogicalPlan node) {
    return node instanceof LogicalRelation table
        && table.relation() instanceof HadoopFsRelation files
        && files.fileFormat() instanceof ParquetFileFormat;
  }

  @Override
  public LogicalPlan apply(LogicalPlan node) {
    HadoopFsRelation files = (HadoopFsRelation) ((LogicalRelation) node).relation();
    return Plans.withFirstArgument(
        node,
        files.copy(
            files.location(),
            files.partitionSchema(),
            files.dataSchema(),
            files.bucketSpec(),
            files.fileFormat(),
            files.options().$plus(new Tuple2<>(PageChecks.SETTING, "true")),
            files.sparkSession()));
  }
}
