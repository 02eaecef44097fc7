package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.LinkedFiles;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.column.TaskThreads;
import io.sparktensor.internal.load.BatchSampler;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.ProgressBar;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.RowsToBlocks;
import io.sparktensor.internal.load.SpoolShard;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.StructFields;
import io.sparktensor.spark.internal.session.Settings;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.spark.internal.source.scan.QueryRows;
import io.sparktensor.spark.internal.source.values.SparkColumns;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.DeviceBatches;
import java.io.Serial;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.IntConsumer;
import java.util.function.IntFunction;
import java.util.function.UnaryOperator;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** A run over a DataFrame, whose rows are either streamed once or spooled to local disk. */
public final class DataFrameLoaderSpec extends LoaderSpec {
  @Serial private static final long serialVersionUID = 1;

  private final StructType schema;

  // Only the driver has these.
  final transient SparkSession spark;
  final transient QueryRows query;

  private DataFrameLoaderSpec(
      SparkSession spark,
      QueryRows query,
      StructType schema,
      LoadOptions options,
      TaskEnvironments environments,
      JobStats stats) {
    super(options, environments, stats);
    this.spark = spark;
    this.query = query;
    this.schema = schema;
  }

  /** Checks the options against the columns, and plans the query. */
  public static DataFrameLoaderSpec plan(String name, Dataset<Row> input, LoadOptions given) {
    Dataset<Row> frame = StructFields.added(input, given.rules.keySet());
    List<String> names = List.of(frame.columns());
    LoadOptions options = given.spelled(column -> Schemas.spelled(column, names));
    Dataset<Row> hinted = LoaderChecks.prepare(frame, options);
    SparkSession spark = frame.sparkSession();
    QueryRows query = QueryRows.of(hinted);
    JobStats stats = new JobStats(spark.sparkContext(), name, query.route());
    return new DataFrameLoaderSpec(
        spark, query, hinted.schema(), options, TaskEnvironments.of(spark), stats);
  }

  public List<ColumnType> columns() {
    return Schemas.columns(schema);
  }

  /** Returns an RDD with one reader in each partition of the query. */
  public JavaRDD<RowReader> readers() {
    return query.readers(stats::newCounter);
  }

  /** Streams the rows, unless their order needs a spool. */
  @Override
  public TorchBatches driverEpoch(int epoch) {
    if (options.needsSpool()) {
      return super.driverEpoch(epoch);
    }
    Checks.atLeast("The epoch", epoch, 0);
    DriverBlocks blocks = new DriverBlocks(readers(), this);
    return stream(
        (resources, counter) -> blocks.sampler(epoch, resources, counter),
        options.progress ? new ProgressBar(epoch, step -> blocks.fractionRead()) : null,
        true);
  }

  /** Spools every row on the driver, in the order that a single worker would give them. */
  @Override
  public SpoolShard driverShard() {
    return spool(
        spool -> {
          fetch(spool);
          options.sealExchanged(spool, null);
        },
        0,
        List::of);
  }

  /** Spools on the driver the shards that so many workers on executors would have. */
  public List<SpoolShard> driverShards(int workers) {
    long start = System.nanoTime();
    List<Spool> spools = new ArrayList<>();
    try (Spool all = new Spool(Cluster::newLocalFile, blockSchema(true))) {
      fetch(all);
      all.seal();
      while (spools.size() < workers) {
        spools.add(new Spool(Cluster::newLocalFile, all.schema()));
      }
      new Exchange(options.seed, workers).distribute(all, spools, options::sealExchanged);
      return SpoolShard.together(spools, options, spool -> newCounter(spool, start));
    } catch (RuntimeException | Error e) {
      Failures.closeAll(spools);
      throw e;
    }
  }

  @Override
  public SpoolShard workerShard(Worker worker) {
    return spool(spool -> worker.receive(this, spool), worker.rank(), worker.allGather());
  }

  /** Starts a pass that reads its rows as they come. */
  TorchBatches stream(
      BiFunction<TaskResources, StatsCounter, BatchSampler> sampler,
      @Nullable ProgressBar bar,
      boolean resumable) {
    Placement placement = placement();
    StatsCounter counter = stats.newCounter();
    HostBatches batches =
        new HostBatches(
            environment(),
            options,
            columns(),
            placement,
            counter,
            resources -> sampler.apply(resources, counter));
    return DeviceBatches.open(batches, placement, bar, resumable);
  }

  /**
   * Spools rows, and agrees on the number of steps with the other workers.
   *
   * @param fill adds every row, and seals the spool
   */
  SpoolShard spool(Consumer<Spool> fill, int rank, Function<String, List<String>> allGather) {
    if (options.shufflesPartitions && !options.mixesSpool()) {
      throw new TensorException(
          "shufflePartitions() is for one pass on the driver, and these rows are spooled in their order. Use shuffle(seed).");
    }
    long start = System.nanoTime();
    Spool spool = new Spool(Cluster::newLocalFile, blockSchema(true));
    try {
      fill.accept(spool);
      return new SpoolShard(spool, options, rank, allGather, newCounter(spool, start));
    } catch (RuntimeException | Error e) {
      spool.close();
      throw e;
    }
  }

  /** Returns a counter that has counted the spooling, which began at {@code start}. */
  private StatsCounter newCounter(Spool spool, long start) {
    StatsCounter counter = stats.newCounter();
    counter.worked(StatsCounter.Stage.SPOOL, spool.addedRows(), spool.addedBytes(), start);
    return counter;
  }

  /** Adds every row to a spool on the driver. */
  private void fetch(Spool spool) {
    Settings.checkSpoolAllowed(spark);
    try (DriverBlocks blocks = new DriverBlocks(readers(), this, spool.schema());
        TaskThreads threads = new TaskThreads(environment().name(), 1, UnaryOperator.identity())) {
      blocks.start(threads);
      spool.addAll(blocks);
    }
  }

  /**
   * Adds partitions to a spool in a task; with one thread, in their order.
   *
   * @param open takes an index into {@code partitions}
   */
  void fill(Spool spool, List<Integer> partitions, int threads, IntFunction<RowReader> open) {
    try (LinkedFiles links = new LinkedFiles(Cluster::newLocalFile);
        TaskResources resources =
            new TaskResources(environment(), threads, PageableMemory.INSTANCE)) {
      spool.hold(links);
      IntConsumer add =
          i ->
              spool.addAll(
                  new RowsToBlocks(
                      open.apply(i).linking(links),
                      spool.schema(),
                      options,
                      partitions.get(i),
                      resources.pool()));
      resources.threads().parallel(partitions.size(), add);
    }
  }

  /** Returns a partition's blocks as bytes, to send to another JVM. */
  Iterator<byte[]> encoded(RowReader rows, int partition) {
    return encoded(rows, partition, RowsToBlocks.BLOCK_BYTES);
  }

  Iterator<byte[]> encoded(RowReader rows, int partition, long blockBytes) {
    RowsToBlocks blocks =
        new RowsToBlocks(rows, blockSchema(true), options, partition, environments.taskPool())
            .upTo(blockBytes);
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

  /** Returns a new schema on each call. Blocks of two schemas cannot be joined. */
  BlockSchema blockSchema(boolean resumable) {
    return new BlockSchema(
        new SparkColumns(schema, environments.timeZone()), options.metadataColumns(resumable));
  }

  /** Returns a copy for tasks that only send blocks, so functions need not be serializable. */
  DataFrameLoaderSpec withoutFunctions() {
    LoadOptions plain = options.clone();
    plain.collateFunction = null;
    plain.transforms = List.of();
    return new DataFrameLoaderSpec(spark, query, schema, plain, environments, stats);
  }
}
