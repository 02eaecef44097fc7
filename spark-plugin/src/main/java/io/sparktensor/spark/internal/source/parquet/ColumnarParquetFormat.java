package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.spark.internal.compat.Plans;
import io.sparktensor.spark.internal.session.Settings;
import java.io.Serial;
import java.util.function.Function;
import java.util.function.Predicate;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.command.DataWritingCommand;
import org.apache.spark.sql.execution.command.DataWritingCommandExec;
import org.apache.spark.sql.execution.datasources.InsertIntoHadoopFsRelationCommand;
import org.apache.spark.sql.execution.datasources.OutputWriter;
import org.apache.spark.sql.execution.datasources.OutputWriterFactory;
import org.apache.spark.sql.execution.datasources.WriteFiles;
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Spark's Parquet format, for a query that ends in a batch UDF. Spark still names, counts and
 * commits the files, and a {@link ColumnarOutputWriter} fills each.
 */
public final class ColumnarParquetFormat extends ParquetFileFormat {
  @Serial private static final long serialVersionUID = 1;

  /**
   * Plans a write with this format, or returns null if the plan is no write that suits it.
   *
   * @param inColumns whether the partitions of a query will be {@code BlockRows}
   */
  public static @Nullable SparkPlan plan(
      LogicalPlan plan, Predicate<LogicalPlan> inColumns, Function<LogicalPlan, SparkPlan> later) {
    // Spark sorts the rows for partitions and buckets.
    if (!(plan instanceof InsertIntoHadoopFsRelationCommand write)
        || write.fileFormat().getClass() != ParquetFileFormat.class
        || write.partitionColumns().nonEmpty()
        || write.bucketSpec().isDefined()
        || !(write.query() instanceof WriteFiles files)
        || !inColumns.test(files.child())
        || !Settings.writesColumns(SparkSession.active())) {
      return null;
    }
    LogicalPlan ours = Plans.replacing(write, write.fileFormat(), new ColumnarParquetFormat());
    return new DataWritingCommandExec((DataWritingCommand) ours, later.apply(files));
  }

  @Override
  public OutputWriterFactory prepareWrite(
      SparkSession spark,
      Job job,
      scala.collection.immutable.Map<String, String> options,
      StructType schema) {
    return new Factory(super.prepareWrite(spark, job, options, schema));
  }

  private static final class Factory extends OutputWriterFactory {
    @Serial private static final long serialVersionUID = 1;

    private final OutputWriterFactory sparks;

    Factory(OutputWriterFactory sparks) {
      this.sparks = sparks;
    }

    @Override
    public String getFileExtension(TaskAttemptContext task) {
      return sparks.getFileExtension(task);
    }

    @Override
    public OutputWriter newInstance(String path, StructType schema, TaskAttemptContext task) {
      return new ColumnarOutputWriter(
          path, schema, task, () -> sparks.newInstance(path, schema, task));
    }
  }
}
