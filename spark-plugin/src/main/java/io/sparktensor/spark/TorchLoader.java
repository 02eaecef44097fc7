package io.sparktensor.spark;

import io.sparktensor.Internals;
import io.sparktensor.LoaderStats;
import io.sparktensor.Recipe;
import io.sparktensor.Snapshot;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.train.DataFrameLoaderSpec;
import io.sparktensor.spark.internal.train.DatasetLoaderSpec;
import io.sparktensor.spark.internal.train.JobStats;
import io.sparktensor.spark.internal.train.LoaderSpec;
import io.sparktensor.spark.internal.train.PartitionLoader;
import io.sparktensor.spark.internal.train.WorkerInbox;
import io.sparktensor.spark.internal.train.WorkerJob;
import io.sparktensor.torch.AbstractLoader;
import io.sparktensor.torch.LoaderInternals;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.internal.DeviceChoice;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import org.apache.spark.api.java.function.VoidFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

/**
 * Collates a DataFrame or a dataset into batches of DJL arrays: on the driver, for each partition,
 * or on workers that train together. Most of its options are those of {@link AbstractLoader}, and
 * each returns a changed copy.
 *
 * <p>It needs DJL's PyTorch engine on the class path.
 */
public final class TorchLoader extends AbstractLoader<TorchLoader> {
  static {
    RightJar.require();
  }

  private final SparkSession spark;

  /** Checks a name and options against the data, and plans one run. */
  private final BiFunction<String, LoadOptions, LoaderSpec> planner;

  private final boolean isDataFrame;

  // Set only on a fresh copy.
  private int workers = 1;
  private Map<String, TorchLoader> otherData = Map.of();
  private Consumer<WorkerReport> listener = report -> {};

  private volatile @Nullable JobStats lastRun;

  private TorchLoader(Dataset<Row> frame) {
    this.spark = frame.sparkSession();
    this.planner = (name, options) -> DataFrameLoaderSpec.plan(name, frame, options);
    this.isDataFrame = true;
  }

  private TorchLoader(SparkSession spark, ShardableDataset dataset) {
    this.spark = spark;
    this.planner = (name, options) -> new DatasetLoaderSpec(spark, name, dataset, options);
    this.isDataFrame = false;
  }

  /** Returns a loader of the rows of {@code data}. */
  public static TorchLoader of(Dataset<?> data) {
    return new TorchLoader(data.toDF());
  }

  /**
   * Returns a loader of a snapshot or a table, which every executor must reach. Workers then start
   * at once, with the order and the states of {@link io.sparktensor.torch.snapshot.SnapshotLoader}.
   */
  public static TorchLoader of(SparkSession spark, Snapshot snapshot) {
    return new TorchLoader(spark, Internals.dataset(snapshot));
  }

  /** Returns a loader of a recipe, whose sources every executor must reach. */
  public static TorchLoader of(SparkSession spark, Recipe recipe) {
    return new TorchLoader(spark, Internals.mixture(recipe));
  }

  /**
   * For a DataFrame, shuffles through a buffer of at most {@code bytes} on the heap, which needs no
   * spool; off by default. A row counts as its size and 192 bytes. A pass on the driver also takes
   * the files in a new order in each epoch.
   */
  public TorchLoader shuffleBuffer(long seed, long bytes) {
    return with(
        next -> {
          next.shuffle(LoadOptions.Shuffle.BUFFER, seed);
          next.bufferBytes = Checks.atLeast("The shuffle buffer's size", bytes, 1);
        });
  }

  /**
   * Makes a pass on the driver take a DataFrame's files, or else its partitions, in an order from
   * the seed and the epoch; off by default. The rows of each keep their order.
   */
  public TorchLoader shufflePartitions() {
    return with(next -> next.shufflesPartitions = true);
  }

  /**
   * For a DataFrame, names a column of unique integers, strings or bytes. The order then depends on
   * it. By default, the order depends on how the input is partitioned and sorted.
   */
  public TorchLoader key(String column) {
    return with(next -> next.key = column);
  }

  /**
   * Sets whether a DataFrame's rows reach the workers by a seeded shuffle that evens out their
   * shards; on by default. Without it, worker i of n reads partitions i, i + n and so on.
   */
  public TorchLoader exchange(boolean exchange) {
    return with(next -> next.exchange = exchange);
  }

  /** Sets the number of workers for {@link #mapWorkers}; 1 by default. Each needs a task slot. */
  public TorchLoader workers(int count) {
    TorchLoader next = copy();
    next.workers = Checks.atLeast("The number of workers", count, 1);
    return next;
  }

  /**
   * Gives the workers more data with its own options, such as a validation set. They get it from
   * {@link TorchWorker#data} by {@code name}.
   */
  public TorchLoader withData(String name, TorchLoader data) {
    if (name.equals(TaskWorker.MAIN) || otherData.containsKey(name) || !data.otherData.isEmpty()) {
      throw new TensorException(
          "Cannot add the data \"%s\". Give each a name of its own, not \"main\", and add all to the one loader that runs."
              .formatted(name));
    }
    TorchLoader next = copy();
    next.otherData = new LinkedHashMap<>(otherData);
    next.otherData.put(name, data);
    return next;
  }

  /**
   * Sets what the driver does with each {@link TorchWorker#report}; nothing by default. If {@code
   * listener} throws, the job fails. It must not run a Spark job unless the workers leave it a
   * slot.
   */
  public TorchLoader onReport(Consumer<WorkerReport> listener) {
    TorchLoader next = copy();
    next.listener = listener;
    return next;
  }

  /** Brings epoch 0 to the driver, or the epoch that is resumed, as {@link #epoch} does. */
  public TorchBatches iterator() {
    ResumeState resume = LoaderInternals.options(this).resume;
    return epoch(resume == null ? 0 : resume.epoch());
  }

  /**
   * Runs the query, and brings one epoch, counted from 0, to the driver in bounded memory. Without
   * a shuffle or a key, rows come in the DataFrame's order. Close the result.
   */
  public TorchBatches epoch(int epoch) {
    return planAlone(true).driverEpoch(epoch);
  }

  /**
   * Returns any number of epochs on the driver. A DataFrame's query runs once, and is spooled to
   * local disk. Close the result.
   */
  public TorchData open() {
    return planAlone(true).openOnDriver();
  }

  /**
   * Runs {@code function} over each partition's batches, on the executors, and returns its results
   * in partition order. The batches are closed when it returns.
   */
  public <R> List<R> mapPartitions(TensorFunction<TorchBatches, R> function) {
    if (!isDataFrame) {
      throw new TensorException("A snapshot has no partitions. Use mapWorkers or foreachWorker.");
    }
    return PartitionLoader.map((DataFrameLoaderSpec) planAlone(false), function);
  }

  /** Runs {@code function} over each partition's batches, as {@link #mapPartitions} does. */
  public void foreachPartition(VoidFunction<TorchBatches> function) {
    mapPartitions(withoutResult(function));
  }

  /**
   * Shards the rows among workers on the executors, runs {@code function} on each, and returns its
   * results by rank. The query runs once, and every worker takes the same number of steps in each
   * epoch.
   */
  public <R> List<R> mapWorkers(TensorFunction<TorchWorker, R> function) {
    Map<String, TorchLoader> all = new LinkedHashMap<>(Map.of(TaskWorker.MAIN, this));
    all.putAll(otherData);
    WorkerJob.check(spark, workers, all.values().stream().anyMatch(data -> data.isDataFrame));
    String device = LoaderInternals.options(this).device;
    Map<String, LoaderSpec> specs = new LinkedHashMap<>();
    all.forEach((name, data) -> specs.put(name, data.plan(name, device, false)));
    WorkerInbox.Listener reports =
        (rank, attempt, values) -> listener.accept(new WorkerReport(rank, attempt, values));
    try (WorkerJob job = new WorkerJob(spark, workers, specs.values(), reports)) {
      return job.run(worker -> TaskWorker.run(worker, specs, function));
    }
  }

  /** Runs {@code function} on each worker, as {@link #mapWorkers} does. */
  public void foreachWorker(VoidFunction<TorchWorker> function) {
    mapWorkers(withoutResult(function));
  }

  /**
   * Returns the statistics of the last run, summed over its tasks. Ask the object that you ran,
   * since each option returns a copy.
   */
  public LoaderStats stats() {
    JobStats stats = lastRun;
    if (stats == null) {
      throw new TensorException(
          "This loader has not run. Ask the object that you ran: each option returns another.");
    }
    return stats.total();
  }

  @Override
  protected TorchLoader copy() {
    TorchLoader copy = super.copy();
    copy.lastRun = null;
    return copy;
  }

  private TorchLoader with(Consumer<LoadOptions> change) {
    return LoaderInternals.with(this, change);
  }

  private static <T> TensorFunction<T, Boolean> withoutResult(VoidFunction<T> function) {
    return input -> {
      function.call(input);
      return true;
    };
  }

  private LoaderSpec planAlone(boolean onDriver) {
    if (workers > 1 || !otherData.isEmpty()) {
      throw new TensorException(
          "This loader has workers or other data, which this call would ignore. Use mapWorkers or foreachWorker.");
    }
    return plan(TaskWorker.MAIN, "auto", onDriver);
  }

  /** Data with no device of its own goes to {@code mainDevice}. */
  private LoaderSpec plan(String name, String mainDevice, boolean onDriver) {
    LoadOptions options = LoaderInternals.options(this);
    options.progress &= onDriver;
    if (DeviceChoice.parse(options.device).equals(DeviceChoice.AUTO)) {
      options.device = mainDevice;
    }
    LoaderSpec spec = planner.apply(name, options);
    lastRun = spec.stats();
    return spec;
  }
}
