package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.TensorException;
import io.sparktensor.internal.load.Meter;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.PageChecks;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.session.Settings;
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
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.execution.SQLExecutionRDD;
import org.apache.spark.sql.execution.datasources.FilePartition;
import org.apache.spark.sql.execution.datasources.PartitionedFile;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.collection.JavaConverters;
import scala.reflect.ClassTag$;

/**
 * A query's rows for a loader's blocks: by a direct scan if the plan allows, else from Spark's
 * rows.
 */
@SuppressWarnings("deprecation") // Scala 2.12 has no scala.jdk.
public final class QueryRows {
  private static final Logger LOG = LoggerFactory.getLogger(QueryRows.class);

  private final Dataset<Row> frame;
  private final @Nullable DirectScan scan;
  private final String route;

  private QueryRows(Dataset<Row> frame, @Nullable DirectScan scan, String route) {
    this.frame = frame;
    this.scan = scan;
    this.route = route;
  }

  /** Plans the query anew, so that a {@code cache()} since its last use counts. */
  public static QueryRows of(Dataset<Row> data) {
    if (data.isStreaming()) {
      throw new TensorException(
          "A stream cannot be iterated over. Load each micro-batch inside foreachBatch.");
    }
    Dataset<Row> frame = PageChecks.verified(data.select("*"));
    try {
      DirectScan.require(
          Settings.scansDirectly(frame.sparkSession()), Settings.DIRECT_SCAN + " is false");
      return new QueryRows(
          frame,
          DirectScan.of(frame.sparkSession(), frame.queryExecution().sparkPlan()),
          "a direct scan");
    } catch (DirectScan.Unfit e) {
      return new QueryRows(frame, null, "Spark's rows, since " + e.getMessage());
    } catch (LinkageError e) {
      return new QueryRows(frame, null, "Spark's rows, since this Spark has other internals: " + e);
    }
  }

  public StructType schema() {
    return frame.schema();
  }

  /**
   * Returns whether reading the rows takes no more work than fetching them from elsewhere would.
   */
  public boolean isPlainScan() {
    return scan != null && scan.conditions().isEmpty();
  }

  /** Says which way the rows come, and why. */
  public String route() {
    return route;
  }

  /**
   * Returns one reader for each of the query's partitions. Either route gives the same rows in the
   * same order. With adaptive execution, this runs the stages before the last.
   *
   * @param meters makes what a task counts its direct scan on
   */
  @SuppressWarnings("unchecked")
  public JavaRDD<RowReader> readers(Meters meters) {
    RDD<?> readers = new Readers(frame.queryExecution().toRdd(), schema(), scan, meters);
    // It gives the filter the session's settings, and never looks at the elements.
    RDD<?> configured =
        new SQLExecutionRDD((RDD<InternalRow>) readers, frame.sparkSession().sessionState().conf());
    return JavaRDD.fromRDD((RDD<RowReader>) configured, ClassTag$.MODULE$.apply(RowReader.class));
  }

  public interface Meters extends Supplier<Meter>, Serializable {}

  private static final class Readers extends RDD<RowReader> {
    @Serial private static final long serialVersionUID = 1;

    private final RDD<InternalRow> rows;
    private final StructType schema;
    private final @Nullable DirectScan scan;
    private final Meters meters;

    Readers(RDD<InternalRow> rows, StructType schema, @Nullable DirectScan scan, Meters meters) {
      super(rows, ClassTag$.MODULE$.apply(RowReader.class));
      this.rows = rows;
      this.schema = schema;
      this.scan = scan;
      this.meters = meters;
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
          List.of(
                  direct != null
                      ? direct
                      : new SparkRows(
                          JavaConverters.asJavaIterator(rows.iterator(partition, task)), schema))
              .iterator());
    }

    /** Spark reads what does not fit, and has the words for a footer that nobody can read. */
    private @Nullable RowReader direct(DirectScan query, FilePartition partition) {
      List<DirectFile> files = new ArrayList<>();
      for (PartitionedFile part : partition.files()) {
        try {
          files.add(new DirectFile(query, part));
        } catch (DirectScan.Unfit | IOException | RuntimeException | LinkageError e) {
          LOG.warn(
              "Spark reads partition {} in place of the direct scan, because of {}: {}",
              partition.index(),
              part.toPath(),
              e.getMessage());
          return null;
        }
      }
      return new DirectReader(query, files, meters.get());
    }
  }
}
