package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.TensorException;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.spark.internal.compat.PageChecks;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.session.Settings;
import io.sparktensor.spark.internal.source.values.BlockRows;
import io.sparktensor.spark.internal.source.values.SparkColumns;
import java.io.IOException;
import java.io.Serial;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.SQLExecutionRDD;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.datasources.FilePartition;
import org.apache.spark.sql.execution.datasources.PartitionedFile;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.collection.JavaConverters;
import scala.reflect.ClassTag$;

/**
 * Reads a query's rows into blocks by the fastest route: the blocks of a batch UDF if the query
 * ends in one, a direct scan if the plan allows, and otherwise Spark's rows.
 */
@SuppressWarnings("deprecation") // Scala 2.12 has no scala.jdk.
public final class QueryRows {
  private static final Logger LOG = LoggerFactory.getLogger(QueryRows.class);

  private final SparkSession spark;
  private final StructType schema;
  private final Supplier<RDD<InternalRow>> rows;
  private final @Nullable Supplier<DirectScan> scan;
  private final String route;
  private final SparkPlan plan;

  /** A plan whose partitions are {@link BlockRows}. */
  public interface InColumns {}

  private QueryRows(
      SparkSession spark,
      StructType schema,
      SparkPlan plan,
      boolean direct,
      Supplier<RDD<InternalRow>> rows) {
    this.spark = spark;
    this.schema = schema;
    this.rows = rows;
    this.plan = plan;
    Supplier<DirectScan> fitting = null;
    String description = "the columns of the step before";
    if (!(plan instanceof InColumns)) {
      try {
        DirectScan.require(direct, "it is a stream");
        DirectScan.require(Settings.scansDirectly(spark), Settings.DIRECT_SCAN + " is false");
        fitting = DirectScan.of(spark, plan);
        description = "a direct scan";
      } catch (DirectScan.Unsupported e) {
        description = "Spark's rows, since " + e.getMessage();
      } catch (LinkageError e) {
        description = "Spark's rows, since this Spark has other internals: " + e;
      }
    }
    this.scan = fitting;
    this.route = description;
  }

  /**
   * Reads the input of a batch UDF. A stream is never scanned directly, since Spark counts its rows
   * in its own scan.
   */
  public static QueryRows of(
      SparkSession spark, SparkPlan input, StructType schema, boolean streaming) {
    return new QueryRows(spark, schema, input, !streaming, input::execute);
  }

  /** Plans the query anew, so that a {@code cache()} since its last use counts. */
  public static QueryRows of(Dataset<Row> data) {
    if (data.isStreaming()) {
      throw new TensorException(
          "A stream cannot be iterated over. Load each micro-batch inside foreachBatch.");
    }
    Dataset<Row> frame = PageChecks.verified(data);
    QueryExecution query = frame.queryExecution();
    return new QueryRows(
        frame.sparkSession(), frame.schema(), query.sparkPlan(), true, query::toRdd);
  }

  public StructType schema() {
    return schema;
  }

  /** Returns whether the query is a direct scan with no filter, and so cheap to repeat. */
  public boolean isPlainScan() {
    return scan != null && scan.get().conditions().isEmpty();
  }

  /** Returns whether the query reads each file by itself, so that those may come in any order. */
  public boolean hasIndependentFiles() {
    try {
      return ShuffledFiles.allowsAnyOrder(plan);
    } catch (LinkageError otherInternals) {
      return false;
    }
  }

  /** Says which way the rows come, and why. */
  public String route() {
    return route;
  }

  /**
   * Returns one reader for each of the query's partitions. Either route gives the same rows in the
   * same order. With adaptive execution, this runs the stages before the last.
   *
   * @param statsFactory makes what a task counts its direct scan on
   */
  @SuppressWarnings("unchecked")
  public JavaRDD<RowReader> readers(StatsFactory statsFactory) {
    RDD<?> readers =
        new Readers(rows.get(), schema, scan == null ? null : scan.get(), statsFactory);
    // It gives the filter the session's settings, and never looks at the elements.
    RDD<?> configured =
        new SQLExecutionRDD((RDD<InternalRow>) readers, spark.sessionState().conf());
    return JavaRDD.fromRDD((RDD<RowReader>) configured, ClassTag$.MODULE$.apply(RowReader.class));
  }

  public interface StatsFactory extends Supplier<StatsCounter>, Serializable {}

  private static final class Readers extends RDD<RowReader> {
    @Serial private static final long serialVersionUID = 1;

    private final RDD<InternalRow> rows;
    private final StructType schema;
    private final @Nullable DirectScan scan;
    private final StatsFactory statsFactory;

    Readers(
        RDD<InternalRow> rows,
        StructType schema,
        @Nullable DirectScan scan,
        StatsFactory statsFactory) {
      super(rows, ClassTag$.MODULE$.apply(RowReader.class));
      this.rows = rows;
      this.schema = schema;
      this.scan = scan;
      this.statsFactory = statsFactory;
    }

    @Override
    public Partition[] getPartitions() {
      return rows.partitions();
    }

    @Override
    public scala.collection.Iterator<RowReader> compute(Partition partition, TaskContext task) {
      RowReader direct =
          scan != null && partition instanceof FilePartition files ? direct(scan, files) : null;
      return Scala.iterator(
          List.of(direct != null ? direct : computed(rows.iterator(partition, task))).iterator());
    }

    private RowReader computed(scala.collection.Iterator<InternalRow> partition) {
      SparkRows plain = new SparkRows(JavaConverters.asJavaIterator(partition), schema);
      // The zone only labels timestamps, and changes no value.
      return partition instanceof BlockRows fused && fused.isUnread()
          ? new FusedRows(fused, plain, new BlockSchema(new SparkColumns(schema, "UTC"), List.of()))
          : plain;
    }

    /**
     * Returns null if any file cannot be scanned directly. Spark then reads the partition, and
     * reports a damaged footer.
     */
    private @Nullable RowReader direct(DirectScan query, FilePartition partition) {
      List<DirectFile> files = new ArrayList<>();
      for (PartitionedFile part : partition.files()) {
        try {
          files.add(new DirectFile(query, part));
        } catch (DirectScan.Unsupported | IOException | RuntimeException | LinkageError e) {
          LOG.warn(
              "Spark reads partition {} in place of the direct scan, because of {}: {}",
              partition.index(),
              part.toPath(),
              e.getMessage());
          return null;
        }
      }
      return new DirectReader(query, files, statsFactory.get());
    }
  }
}
