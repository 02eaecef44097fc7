package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorException;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.load.BatchSampler;
import io.sparktensor.internal.load.CollateOptions;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.ProgressBar;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.RowsToBlocks;
import io.sparktensor.internal.load.SpoolShard;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.StructFields;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.spark.internal.source.scan.QueryRows;
import io.sparktensor.spark.internal.source.values.SparkColumns;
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
import java.util.function.IntFunction;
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
 * @param hasIndependentFiles as {@link QueryRows#hasIndependentFiles} tells
 */
public record LoaderSpec(
    StructType schema,
    LoadOptions options,
    DeviceChoice device,
    TaskEnvironments hosts,
    JobStats stats,
    boolean showsProgress,
    boolean hasIndependentFiles)
    implements Serializable {
  /** A load with the query that it reads, on the driver. */
  public record Planned(SparkSession spark, QueryRows query, LoaderSpec load) {
    public JavaRDD<RowReader> readers() {
      return query.readers(load.stats()::newMeter);
    }
  }

  /** Checks the options against the columns. */
  public static Planned plan(
      String name,
      Dataset<Row> table,
      LoadOptions given,
      DeviceChoice device,
      boolean showsProgress) {
    Dataset<Row> frame = StructFields.added(table, given.collation.rules().keySet());
    List<String> names = List.of(frame.columns());
    LoadOptions options = given.spelled(column -> Schemas.spelled(column, names));
    Dataset<Row> hinted = LoaderChecks.prepare(frame, options);
    SparkSession spark = frame.sparkSession();
    QueryRows query = QueryRows.of(hinted);
    return new Planned(
        spark,
        query,
        new LoaderSpec(
            hinted.schema(),
            options,
            device,
            TaskEnvironments.of(spark),
            new JobStats(spark.sparkContext(), name, query.route()),
            showsProgress,
            query.hasIndependentFiles()));
  }

  /**
   * Returns a load that only reads blocks. On the driver, users' functions need not be
   * serializable.
   */
  LoaderSpec forSending() {
    LoadOptions plain = options.clone();
    plain.collation = CollateOptions.DEFAULT;
    plain.transforms = List.of();
    return new LoaderSpec(schema, plain, device, hosts, stats, false, hasIndependentFiles);
  }

  /** Each call gives another, whose blocks do not mix with this one's. */
  BlockSchema blockSchema(boolean resumable) {
    return new BlockSchema(new SparkColumns(schema, hosts.timeZone()), options.marks(resumable));
  }

  /** Returns a partition's blocks for another JVM. */
  Iterator<byte[]> encoded(RowReader rows, int partition) {
    RowsToBlocks blocks =
        new RowsToBlocks(rows, blockSchema(true), options, partition, hosts.taskPool());
    return PullIterator.flatten(
        () -> {
          Block block = blocks.next();
          if (block == null) {
            return null;
          }
          byte[] bytes = BlockBytes.encode(block);
          block.release();
          return List.of(bytes);
        });
  }

  /**
   * Adds partitions to a spool; with one thread, in their order.
   *
   * @param open takes an index into {@code partitions}
   */
  void fill(Spool spool, List<Integer> partitions, int threads, IntFunction<RowReader> open) {
    try (TaskResources workspace =
        new TaskResources(hosts.current(), threads, PageableMemory.INSTANCE)) {
      workspace
          .threads()
          .parallel(
              partitions.size(),
              i -> {
                RowsToBlocks blocks =
                    new RowsToBlocks(
                        open.apply(i),
                        spool.schema(),
                        options,
                        partitions.get(i),
                        workspace.pool());
                for (Block block = blocks.next(); block != null; block = blocks.next()) {
                  spool.add(block);
                  block.release();
                }
              });
    }
  }

  /** Starts torch. Ask before spooling, so that an absent GPU is refused at once. */
  Placement placement() {
    return Placement.of(device, Tasks.assignedGpu());
  }

  static Spool newSpool(BlockSchema blocks) {
    return new Spool(Cluster::newLocalFile, blocks);
  }

  /** Starts a pass that reads its rows as they come. */
  TorchBatches stream(
      BiFunction<TaskResources, StatsCounter, BatchSampler> feed,
      @Nullable ProgressBar bar,
      boolean resumable) {
    Placement placement = placement();
    StatsCounter meter = stats.newMeter();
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
    if (options.shufflesPartitions && !options.mixesSpool()) {
      throw new TensorException(
          "shufflePartitions() is for one pass on the driver, and these rows are spooled in their order. Use shuffle(seed).");
    }
    StatsCounter meter = stats.newMeter();
    long start = System.nanoTime();
    Spool spool = newSpool(blockSchema(true));
    try {
      fill.accept(spool);
      meter.worked(StatsCounter.Step.SPOOL, spool.addedRows(), spool.addedBytes(), start);
      return new Spooled(this, spool, new SpoolShard(spool, options, rank, allGather), meter);
    } catch (RuntimeException | Error e) {
      spool.close();
      throw e;
    }
  }
}
