package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NumberCoercion;
import io.sparktensor.internal.load.ColumnRule;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.SpecInference;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StructType;

/** Refuses, on the driver, what a loader could only fail on later. */
public final class LoaderChecks {
  private static final Set<DataType> KEY_TYPES =
      Set.of(
          DataTypes.ByteType,
          DataTypes.ShortType,
          DataTypes.IntegerType,
          DataTypes.LongType,
          DataTypes.StringType,
          DataTypes.BinaryType);

  /**
   * How long an executor takes to register, at an application's start or in place of a lost one.
   */
  private static final Duration START_UP = Duration.ofSeconds(30);

  private LoaderChecks() {}

  private static boolean isMeasure(DataType type) {
    return type instanceof DecimalType
        || List.of(DataTypes.DateType, DataTypes.TimestampType, DataTypes.TimestampNTZType)
            .contains(type);
  }

  /** Returns the frame with the hints that the options need. */
  static Dataset<Row> prepare(Dataset<Row> frame, LoadOptions options) {
    StructType schema = frame.schema();
    List<ColumnType> columns = Schemas.columns(schema);
    options.check(columns);
    for (ColumnType column : options.transforms.isEmpty() ? columns : List.<ColumnType>of()) {
      if (column.form() == ColumnType.Form.OTHER
          && options.collation.rule(column.name()).dtype() != null
          && !isMeasure(schema.apply(column.name()).dataType())) {
        throw NumberCoercion.refusal(column.name());
      }
    }
    if (options.lanes != null || options.windowBytes != null || options.spanBlocks != null) {
      throw new TensorException(
          "lanes, windowBytes and spanBlocks are for a snapshot, and this is a DataFrame. Remove them.");
    }
    if (options.key != null && !KEY_TYPES.contains(Schemas.field(schema, options.key).dataType())) {
      throw new TensorException(
          "The key column \"%s\" is %s. Use an integer, string or binary column."
              .formatted(
                  options.key, Schemas.field(schema, options.key).dataType().simpleString()));
    }
    if (options.budget != null
        && Schemas.column(Schemas.field(schema, options.budget.column())).form()
            == ColumnType.Form.OTHER) {
      throw new TensorException(
          "Column \"%s\" has no elements to count. Give the budget a column of tensors or arrays."
              .formatted(options.budget.column()));
    }
    Dataset<Row> hinted = frame;
    for (ColumnType column : columns) {
      hinted = hintedForNulls(hinted, column, options.collation.rule(column.name()));
    }
    return hinted;
  }

  /**
   * A batch of nothing but nulls shows no dtype or shape, so a column that allows them needs a
   * hint.
   */
  private static Dataset<Row> hintedForNulls(
      Dataset<Row> frame, ColumnType column, ColumnRule rule) {
    if (!column.isTensor()
        || (rule.fill() == null && rule.padding() == null && rule.form() != ColumnRule.Form.ROWS)) {
      return frame;
    }
    boolean dtypeIsEnough = column.isRagged();
    if (dtypeIsEnough && column.spec().dtype().isPresent()) {
      return frame;
    }
    TensorSpec spec = SpecInference.complete(frame, column.name());
    return SpecInference.withHint(
        frame,
        column.name(),
        dtypeIsEnough ? spec.dtype().map(column.spec()::withDType).orElse(column.spec()) : spec);
  }

  /** Spark itself would wait ten minutes for slots before it gave up. */
  static void checkBarrier(SparkContext spark, int workers) {
    if (spark.getConf().getBoolean("spark.dynamicAllocation.enabled", false)) {
      throw new TensorException(
          "%d workers must start together, which Spark refuses under dynamic allocation. Set spark.dynamicAllocation.enabled to false, or use one worker."
              .formatted(workers));
    }
    long start = System.nanoTime();
    while (Cluster.slots(spark) < workers
        && !spark.isLocal()
        && System.nanoTime() - start < START_UP.toNanos()) {
      LockSupport.parkNanos(Duration.ofMillis(100).toNanos());
    }
    if (Cluster.slots(spark) < workers) {
      throw new TensorException(
          "%d workers must run at once, but the cluster has %d task slots. Use fewer workers, add executors, or lower spark.task.cpus or spark.task.resource.gpu.amount."
              .formatted(workers, Cluster.slots(spark)));
    }
  }
}
