package io.sparktensor.spark;

import static java.util.Objects.requireNonNull;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.ImageSteps;
import io.sparktensor.Internals;
import io.sparktensor.LoaderState;
import io.sparktensor.LoaderStats;
import io.sparktensor.Padded;
import io.sparktensor.Padding;
import io.sparktensor.Ragged;
import io.sparktensor.Recipe;
import io.sparktensor.RowTransform;
import io.sparktensor.Snapshot;
import io.sparktensor.Tensor;
import io.sparktensor.TensorChunks;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.load.CollateOptions;
import io.sparktensor.internal.load.ColumnRule;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.WorkerRank;
import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.train.DatasetLoaderSpec;
import io.sparktensor.spark.internal.train.JobStats;
import io.sparktensor.spark.internal.train.LoaderSpec;
import io.sparktensor.spark.internal.train.LocalLoaders;
import io.sparktensor.spark.internal.train.WorkerJob;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.DjlTypes;
import io.sparktensor.torch.internal.Telemetry;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import org.apache.spark.api.java.function.VoidFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

/**
 * Collates a DataFrame into batches of DJL arrays: on the driver, for each partition, or on workers
 * that train together. Each option returns a changed copy.
 *
 * <p>Tensors, numbers, arrays and MLlib vectors become arrays; other columns pass through as lists.
 * This is the one part of the plugin that needs DJL's PyTorch engine on the class path.
 */
public final class TorchLoader {
  static {
    RightJar.require();
  }

  /** The name of a worker's main data. */
  private static final String MAIN = "main";

  private final SparkSession spark;

  /** Null if the rows are a snapshot's. */
  private final @Nullable Dataset<Row> frame;

  private final @Nullable ShardableDataset snapshot;

  // Set only on a fresh copy, in with().
  private LoadOptions options = new LoadOptions();
  private DeviceChoice device = DeviceChoice.AUTO;
  private boolean progress;
  private int workers = 1;
  private Map<String, TorchLoader> otherData = Map.of();
  private Consumer<WorkerReport> listener = report -> {};

  private volatile @Nullable JobStats lastRun;

  private TorchLoader(
      SparkSession spark, @Nullable Dataset<Row> frame, @Nullable ShardableDataset snapshot) {
    this.spark = spark;
    this.frame = frame;
    this.snapshot = snapshot;
  }

  public static TorchLoader of(Dataset<?> data) {
    Telemetry.optOut();
    return new TorchLoader(data.sparkSession(), data.toDF(), null);
  }

  /**
   * Loads a snapshot, which every executor must reach. Workers then start at once, with the order
   * and the states of {@link io.sparktensor.torch.snapshot.SnapshotLoader}.
   */
  public static TorchLoader of(SparkSession spark, Snapshot snapshot) {
    Telemetry.optOut();
    return new TorchLoader(spark, null, Internals.dataset(snapshot));
  }

  /** Loads a recipe, as {@link #of(SparkSession, Snapshot)} does a snapshot. */
  public static TorchLoader of(SparkSession spark, Recipe recipe) {
    Telemetry.optOut();
    return new TorchLoader(spark, null, Internals.mixture(recipe));
  }

  /** Sets the rows in a batch; 256 by default. With an element budget, it is an upper limit. */
  public TorchLoader batchSize(int rows) {
    return with(next -> next.options.batchSize = Checks.atLeast("batchSize", rows, 1));
  }

  /**
   * Batches rows of similar length, as many as fit {@code elements} at their bucket's longest
   * length.
   *
   * @param bucketBounds the longest length of each bucket; past the last, there are four to each
   *     doubling
   */
  public TorchLoader elementBudget(String column, int elements, int... bucketBounds) {
    List<Integer> bounds =
        Arrays.stream(bucketBounds)
            .map(bound -> Checks.atLeast("A bucket's bound", bound, 1))
            .sorted()
            .distinct()
            .boxed()
            .toList();
    return with(
        next ->
            next.options.budget =
                new ElementBudget(
                    column, Checks.atLeast("The element budget", elements, 1), bounds));
  }

  /** Leaves out batches that are not full. Workers then even out their steps by dropping too. */
  public TorchLoader dropLast(boolean drop) {
    return with(next -> next.options.dropLast = drop);
  }

  /** Refuses a batch whose rows take more than this; 1 GiB by default. It is never made smaller. */
  public TorchLoader maxBatchBytes(long bytes) {
    return with(next -> next.options.maxBatchBytes = Checks.atLeast("maxBatchBytes", bytes, 1));
  }

  /** Converts a column while it is gathered, as {@link Tensor#cast} does. */
  public TorchLoader dtype(String column, DType dtype) {
    DjlTypes.require(column, dtype);
    return rule(column, rule -> rule.withDType(dtype));
  }

  /** Puts {@code value} for a column's nulls, which are otherwise an error, and offers a mask. */
  public TorchLoader fill(String column, Number value) {
    return rule(column, rule -> rule.withFill(value));
  }

  /** Is {@link #fill(String, Number)} for a column of strings. */
  public TorchLoader fill(String column, String text) {
    return rule(column, rule -> rule.withText(text));
  }

  /** Collates a column as values and offsets, as a ragged tensor column is by default. */
  public TorchLoader ragged(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.RAGGED, null));
  }

  /** Collates a column into one padded array, with a mask and lengths. */
  public TorchLoader pad(String column, Padding padding) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.PADDED, padding));
  }

  /** Collates a column into a list with one array per row. */
  public TorchLoader perRow(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.ROWS, null));
  }

  /** Stacks a ragged column that a transform, such as a crop, gives one shape. */
  public TorchLoader stack(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.STACKED, null));
  }

  /** Decodes and augments a column of images on the loader's threads, before any transform. */
  public TorchLoader images(String column, ImageSteps steps) {
    return with(next -> next.options.addImages(column, Internals.program(steps)));
  }

  /** Is {@link #skipErrors(int)} for 100 rows. */
  public TorchLoader skipErrors() {
    return skipErrors(LoadOptions.DEFAULT_MAX_ERRORS);
  }

  /**
   * Leaves out a row whose image steps or transform fail, up to so many for a worker and an epoch.
   * Its batch is smaller, so the steps stay equal.
   */
  public TorchLoader skipErrors(int most) {
    return with(next -> next.options.maxErrors = Checks.atLeast("The limit", most, 0));
  }

  /** Adds a transform, which runs on every row in every epoch, in parallel, before collation. */
  public TorchLoader transform(RowTransform transform) {
    return with(next -> next.options.addTransform(transform));
  }

  /**
   * Builds each batch with a function, which may read Arrow vectors, tensors or rows, and runs on
   * several threads at once. It returns a {@link Tensor}, {@link Ragged}, {@link Padded}, {@link
   * TensorChunks} or {@link Batch}, or any nesting of lists and maps: those move to the device, and
   * all else passes through.
   */
  public TorchLoader collate(TensorFunction<Batch, ?> function) {
    return with(
        next -> next.options.collation = new CollateOptions(options.collation.rules(), function));
  }

  /** Gives each epoch its own permutation of all rows, which are spooled to local disk first. */
  public TorchLoader shuffle(long seed) {
    return seed(seed).with(next -> next.options.shuffle = LoadOptions.Shuffle.FULL);
  }

  /**
   * Shuffles through a buffer of at most {@code bytes}, which needs no spool. A pass on the driver
   * also takes the files in a new order in each epoch.
   */
  public TorchLoader shuffleBuffer(long seed, long bytes) {
    return seed(seed)
        .with(
            next -> {
              next.options.shuffle = LoadOptions.Shuffle.BUFFER;
              next.options.bufferBytes = Checks.atLeast("The shuffle buffer's size", bytes, 1);
            });
  }

  /**
   * Has a pass on the driver take the files, or else the partitions, in an order from the seed and
   * the epoch, with the rows of each in their order. A shuffle buffer does that by itself.
   */
  public TorchLoader shufflePartitions() {
    return with(next -> next.options.shufflesPartitions = true);
  }

  /** For a snapshot, sets the bytes of rows that are shuffled together; 1 GiB by default. */
  public TorchLoader windowBytes(long bytes) {
    return with(next -> next.options.windowBytes = Checks.atLeast("windowBytes", bytes, 1));
  }

  /**
   * For a snapshot, sets how many blocks a shuffled window takes stripes from; 640 by default.
   * Fewer need less of the cache, and mix sorted rows less. With 1, a window has whole blocks.
   */
  public TorchLoader spanBlocks(int blocks) {
    return with(next -> next.options.spanBlocks = Checks.atLeast("spanBlocks", blocks, 1));
  }

  /** For a snapshot, sets the parts of an epoch; by default, one for each of the first machines. */
  public TorchLoader lanes(int count) {
    return with(next -> next.options.lanes = Checks.atLeast("lanes", count, 1));
  }

  /** Seeds the exchange and the transforms of a loader that does not shuffle; 0 by default. */
  public TorchLoader seed(long seed) {
    return with(next -> next.options.seed = seed);
  }

  /**
   * Names a column of unique integers, strings or bytes. The order then depends on it, and not on
   * how the input is partitioned or ordered.
   */
  public TorchLoader key(String column) {
    return with(next -> next.options.key = column);
  }

  /** Continues after the batches that a state has counted, and refuses one that does not fit. */
  public TorchLoader resume(LoaderState state) {
    return with(next -> next.options.resume = ResumeState.parse(state.toString()));
  }

  /**
   * Sets the device: {@code cpu}, {@code cuda}, one such as {@code cuda:1}, or the default {@code
   * auto}, which is the GPU that Spark gave the task, else the CPU.
   */
  public TorchLoader device(String name) {
    return with(next -> next.device = DeviceChoice.parse(name));
  }

  /** Sets how many batches are prepared ahead of the consumer; 2 by default. */
  public TorchLoader prefetch(int batches) {
    return with(next -> next.options.prefetch = Checks.atLeast("prefetch", batches, 1));
  }

  /** Sets the threads that transform and collate; by default, by the task's cores. */
  public TorchLoader threads(int count) {
    return with(next -> next.options.threads = Checks.atLeast("threads", count, 1));
  }

  /** Draws a progress bar on standard error for passes on the driver. */
  public TorchLoader progress(boolean show) {
    return with(next -> next.progress = show);
  }

  /** Sets the number of workers for {@link #mapWorkers}; 1 by default. */
  public TorchLoader workers(int count) {
    return with(next -> next.workers = Checks.atLeast("The number of workers", count, 1));
  }

  /**
   * With false, no rows are exchanged: of n workers, number i reads partitions i, i + n and so on.
   */
  public TorchLoader exchange(boolean exchange) {
    return with(next -> next.options.exchange = exchange);
  }

  /** Evens out the workers' steps by dropping batches, where the default makes a few smaller. */
  public TorchLoader dropUneven() {
    return with(next -> next.options.even(LoadOptions.Evening.DROP, null));
  }

  /**
   * Fills short batches and missing steps with repeated rows, and adds a bool column of this name
   * that is true for the real ones.
   */
  public TorchLoader fillUneven(String realColumn) {
    return with(next -> next.options.even(LoadOptions.Evening.FILL, realColumn));
  }

  /** Gives the workers more data, such as a validation set, with its own options. */
  public TorchLoader withData(String name, TorchLoader data) {
    if (name.equals(MAIN) || otherData.containsKey(name) || !data.otherData.isEmpty()) {
      throw new TensorException(
          "Cannot add the data \""
              + name
              + "\". Give each a name of its own, not \"main\", and add all to the one loader that runs.");
    }
    Map<String, TorchLoader> more = new LinkedHashMap<>(otherData);
    more.put(name, data);
    return with(next -> next.otherData = more);
  }

  /**
   * Sets what the driver does with each {@link TorchWorker#report}. If it throws, the job fails.
   */
  public TorchLoader onReport(Consumer<WorkerReport> listener) {
    return with(next -> next.listener = listener);
  }

  /** Is {@code epoch(0)}, or the epoch that is resumed. */
  public TorchBatches iterator() {
    return epoch(options.resume == null ? 0 : options.resume.epoch());
  }

  /**
   * Runs the query, and brings one epoch to the driver in bounded memory. Without a shuffle or a
   * key, rows come in the DataFrame's order.
   */
  public TorchBatches epoch(int epoch) {
    requireAlone();
    return snapshot == null
        ? LocalLoaders.driverEpoch(plan(MAIN, device, progress), epoch)
        : opened(MAIN, device).open(WorkerRank.ALONE, progress).onlyEpoch(epoch, true);
  }

  /**
   * Runs the query once, and spools it on the driver for any number of epochs. Close the result.
   */
  public TorchData open() {
    requireAlone();
    return snapshot == null
        ? LocalLoaders.driverData(plan(MAIN, device, progress))
        : opened(MAIN, device).open(WorkerRank.ALONE, progress);
  }

  /**
   * Runs a function over each partition's batches, on the executors, and returns its results in
   * partition order. The batches end with the function.
   */
  public <R> List<R> mapPartitions(TensorFunction<TorchBatches, R> function) {
    requireAlone();
    return LocalLoaders.mapPartitions(plan(MAIN, device, false), function);
  }

  /** Is {@link #mapPartitions} with no result. */
  public void foreachPartition(VoidFunction<TorchBatches> function) {
    mapPartitions(withoutResult(function));
  }

  /**
   * Deals the rows out to workers on the executors, runs a function on each, and returns its
   * results by rank. The query runs once, and every worker takes the same number of steps in each
   * epoch.
   */
  public <R> List<R> mapWorkers(TensorFunction<TorchWorker, R> function) {
    Map<String, TorchLoader> all = new LinkedHashMap<>(Map.of(MAIN, this));
    all.putAll(otherData);
    WorkerJob.check(spark, workers, all.values().stream().anyMatch(data -> data.frame != null));
    List<LoaderSpec.Planned> plans = new ArrayList<>();
    Map<String, DatasetLoaderSpec> opened = new HashMap<>();
    all.forEach(
        (name, data) -> {
          DeviceChoice own = data.device.equals(DeviceChoice.AUTO) ? device : data.device;
          if (data.snapshot == null) {
            plans.add(data.plan(name, own, false));
          } else {
            opened.put(name, data.opened(name, own));
          }
        });
    return WorkerJob.run(
        spark,
        List.copyOf(all.keySet()),
        plans,
        opened,
        workers,
        (rank, attempt, values) -> listener.accept(new WorkerReport(rank, attempt, values)),
        worker -> function.apply(new TaskWorker(worker)));
  }

  /** Is {@link #mapWorkers} with no result. */
  public void foreachWorker(VoidFunction<TorchWorker> function) {
    mapWorkers(withoutResult(function));
  }

  /** Returns the statistics of this very object's last run, summed over its tasks. */
  public LoaderStats stats() {
    JobStats stats = lastRun;
    if (stats == null) {
      throw new TensorException(
          "This loader has not run. Ask the object that you ran: each option returns another.");
    }
    return stats.total();
  }

  private static <T> TensorFunction<T, Boolean> withoutResult(VoidFunction<T> function) {
    return input -> {
      function.call(input);
      return true;
    };
  }

  private void requireAlone() {
    if (workers > 1 || !otherData.isEmpty()) {
      throw new TensorException(
          "This loader has workers or other data, which this call would ignore. Use mapWorkers or foreachWorker.");
    }
  }

  private DatasetLoaderSpec opened(String name, DeviceChoice onDevice) {
    DatasetLoaderSpec load =
        DatasetLoaderSpec.plan(spark, name, requireNonNull(snapshot), options, onDevice);
    lastRun = load.stats();
    return load;
  }

  private LoaderSpec.Planned plan(String name, DeviceChoice onDevice, boolean showsProgress) {
    if (frame == null) {
      throw new TensorException("A snapshot has no partitions. Use mapWorkers or foreachWorker.");
    }
    LoaderSpec.Planned plan = LoaderSpec.plan(name, frame, options, onDevice, showsProgress);
    lastRun = plan.load().stats();
    return plan;
  }

  private TorchLoader rule(String column, UnaryOperator<ColumnRule> change) {
    return with(next -> next.options.collation = options.collation.with(column, change));
  }

  private TorchLoader with(Consumer<TorchLoader> change) {
    TorchLoader next = new TorchLoader(spark, frame, snapshot);
    next.options = options.clone();
    next.device = device;
    next.progress = progress;
    next.workers = workers;
    next.otherData = otherData;
    next.listener = listener;
    change.accept(next);
    return next;
  }
}
