package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.column.Workspace;
import io.sparktensor.internal.load.Feed;
import io.sparktensor.internal.load.Framer;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.Meter;
import io.sparktensor.internal.load.ProgressBar;
import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.internal.load.Shard;
import io.sparktensor.internal.load.Spool;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.session.Hosts;
import io.sparktensor.spark.internal.source.scan.QueryRecords;
import io.sparktensor.spark.internal.source.scan.UnsafeLayout;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.DeviceBatches;
import java.io.Serializable;
import java.util.Iterator;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * One loader in one job, as it travels to executors. It opens passes wherever it is.
 *
 * @param showsProgress whether passes draw a bar, which only those on the driver do
 */
public record Load(
    StructType schema,
    LoadOptions options,
    DeviceChoice device,
    Hosts hosts,
    JobStats stats,
    boolean showsProgress)
    implements Serializable {
  /** A load with the query that it reads, on the driver. */
  public record Planned(SparkSession spark, QueryRecords query, Load load) {
    public JavaRDD<RecordCursor> cursors() {
      return query.cursors(load.stats()::newMeter);
    }
  }

  /** Checks the options against the columns. */
  public static Planned plan(
      String name,
      Dataset<Row> frame,
      LoadOptions options,
      DeviceChoice device,
      boolean showsProgress) {
    Dataset<Row> hinted = LoaderChecks.prepare(frame, options);
    SparkSession spark = frame.sparkSession();
    QueryRecords query = QueryRecords.of(hinted);
    return new Planned(
        spark,
        query,
        new Load(
            hinted.schema(),
            options,
            device,
            Hosts.of(spark),
            new JobStats(spark.sparkContext(), name, query.route()),
            showsProgress));
  }

  Framer framer(Iterator<RecordCursor> only, int partition) {
    return new Framer(only.next(), new UnsafeLayout(schema), partition, options.key);
  }

  /** Starts torch. Ask before spooling, so that an absent GPU is refused at once. */
  Placement placement() {
    return Placement.of(device, Tasks.assignedGpu());
  }

  Spool newSpool() {
    return new Spool(Cluster::newLocalFile, new UnsafeLayout(schema), options);
  }

  /** Starts a pass that reads its rows as they come. */
  TorchBatches stream(
      BiFunction<Workspace, Meter, Feed> feed, @Nullable ProgressBar bar, boolean resumable) {
    Placement placement = placement();
    Meter meter = stats.newMeter();
    HostBatches batches =
        new HostBatches(
            hosts.current(),
            options,
            Schemas.columns(schema),
            placement,
            meter,
            workspace -> feed.apply(workspace, meter));
    return DeviceBatches.open(batches, placement, bar, resumable);
  }

  /**
   * Spools rows and agrees on the steps.
   *
   * @param fill adds every row, and seals the spool
   */
  Spooled spool(Consumer<Spool> fill, int rank, Function<String, List<String>> allGather) {
    Meter meter = stats.newMeter();
    long start = System.nanoTime();
    Spool spool = newSpool();
    try {
      fill.accept(spool);
      spool.report(meter, start);
      return new Spooled(this, spool, new Shard(spool, options, rank, allGather), meter);
    } catch (RuntimeException | Error e) {
      spool.close();
      throw e;
    }
  }
}
