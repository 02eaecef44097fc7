package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.TensorException;
import io.sparktensor.internal.load.Meter;
import io.sparktensor.internal.load.RecordCursor;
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
 * A query's rows as a loader's records: by a direct scan if the plan allows, else from Spark's
 * rows.
 */
@SuppressWarnings("deprecation") // Scala 2.12 has no scala.jdk.
public final class QueryRecords {
  private static final Logger LOG = LoggerFactory.getLogger(QueryRecords.class);

  private final Dataset<Row> frame;
  private final @Nullable DirectScan scan;
  private final String route;

  private QueryRecords(Dataset<Row> frame, @Nullable DirectScan scan, String route) {
    this.frame = frame;
    this.scan = scan;
    this.route = route;
  }

  /** Plans the query anew, so that a {@code cache()} since its last use counts. */
  public static QueryRecords of(Dataset<Row> data) {
    if (data.isStreaming()) {
      throw new TensorException(
          "A stream cannot be iterated over. Load each micro-batch inside foreachBatch.");
    }
    Dataset<Row> frame = data.select("*");
    try {
      DirectScan.require(
          Settings.scansDirectly(frame.sparkSession()), Settings.DIRECT_SCAN + " is false");
      return new QueryRecords(
          frame,
          DirectScan.of(frame.sparkSession(), frame.queryExecution().sparkPlan()),
          "a direct scan");
    } catch (DirectScan.Unfit e) {
      return new QueryRecords(frame, null, "Spark's rows, since " + e.getMessage());
    } catch (LinkageError e) {
      return new QueryRecords(
          frame, null, "Spark's rows, since this Spark has other internals: " + e);
    }
  }

  public StructType schema() {
    return frame.schema();
  }

  /** Says which way the rows come, and why. */
  public String route() {
    return route;
  }

  /**
   * Returns one cursor for each of the query's partitions. Either route gives the same bytes in the
   * same order. With adaptive execution, this runs the stages before the last.
   *
   * @param meters makes what a task counts its direct scan on
   */
  @SuppressWarnings("unchecked")
  public JavaRDD<RecordCursor> cursors(Meters meters) {
    RDD<?> cursors = new Cursors(frame.queryExecution().toRdd(), schema(), scan, meters);
    // It gives the filter the session's settings, and never looks at the elements.
    RDD<?> configured =
        new SQLExecutionRDD((RDD<InternalRow>) cursors, frame.sparkSession().sessionState().conf());
    return JavaRDD.fromRDD(
        (RDD<RecordCursor>) configured, ClassTag$.MODULE$.apply(RecordCursor.class));
  }

  public interface Meters extends Supplier<Meter>, Serializable {}

  private static final class Cursors extends RDD<RecordCursor> {
    @Serial private static final long serialVersionUID = 1;

    private final RDD<InternalRow> rows;
    private final StructType schema;
    private final @Nullable DirectScan scan;
    private final Meters meters;

    Cursors(RDD<InternalRow> rows, StructType schema, @Nullable DirectScan scan, Meters meters) {
      super(rows, ClassTag$.MODULE$.apply(RecordCursor.class));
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
    public scala.collection.Iterator<RecordCursor> compute(Partition partition, TaskContext task) {
      RecordCursor direct =
          scan != null && partition instanceof FilePartition files ? direct(scan, files) : null;
      return Scala.iterator(
          List.of(
                  direct != null
                      ? direct
                      : new UnsafeCursor(
                          JavaConverters.asJavaIterator(rows.iterator(partition, task)), schema))
              .iterator());
    }

    /** Spark reads what does not fit, and has the words for a footer that nobody can read. */
    private @Nullable RecordCursor direct(DirectScan query, FilePartition partition) {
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
      return new DirectCursor(query, files, meters.get());
    }
  }
}
