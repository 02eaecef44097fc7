package io.sparktensor.torch.snapshot;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.ImageSteps;
import io.sparktensor.Internals;
import io.sparktensor.LoaderState;
import io.sparktensor.Padding;
import io.sparktensor.Recipe;
import io.sparktensor.RowTransform;
import io.sparktensor.Snapshot;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.load.CollateOptions;
import io.sparktensor.internal.load.ColumnRule;
import io.sparktensor.internal.load.DatasetShard;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.load.WorkerRank;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.DjlTypes;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.Telemetry;
import io.sparktensor.torch.internal.load.DeviceData;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Collates a snapshot into batches of DJL arrays, with no Spark. Each option returns a changed
 * copy, and those that {@code TorchLoader} has too mean the same.
 *
 * <p>Every worker opens the same snapshot with the same options, and none talks to another.
 */
public final class SnapshotLoader {
  private final ShardableDataset data;

  // Set only on a fresh copy, in with().
  private LoadOptions options = new LoadOptions();
  private DeviceChoice device = DeviceChoice.AUTO;
  private @Nullable WorkerRank seat;
  private long maxMemory = 8L << 30;
  private boolean progress;

  private SnapshotLoader(ShardableDataset data) {
    this.data = data;
  }

  public static SnapshotLoader of(Snapshot snapshot) {
    Telemetry.optOut();
    return new SnapshotLoader(Internals.dataset(snapshot));
  }

  public static SnapshotLoader of(Recipe recipe) {
    Telemetry.optOut();
    return new SnapshotLoader(Internals.mixture(recipe));
  }

  /** Sets the rows in each worker's batch; 256 by default. */
  public SnapshotLoader batchSize(int rows) {
    return with(next -> next.options.batchSize = Checks.atLeast("batchSize", rows, 1));
  }

  /** Gives each epoch its own order of the blocks, and of the rows in each window of blocks. */
  public SnapshotLoader shuffle(long seed) {
    return seed(seed).with(next -> next.options.shuffle = LoadOptions.Shuffle.FULL);
  }

  /** Seeds the transforms of a loader that does not shuffle; 0 by default. */
  public SnapshotLoader seed(long seed) {
    return with(next -> next.options.seed = seed);
  }

  /** Sets the bytes of rows that are shuffled together; 1 GiB by default. */
  public SnapshotLoader windowBytes(long bytes) {
    return with(next -> next.options.windowBytes = Checks.atLeast("windowBytes", bytes, 1));
  }

  /**
   * Sets how many blocks a shuffled window takes stripes from; 640 by default. Fewer need less of
   * the cache, and mix sorted rows less. With 1, a window has whole blocks.
   */
  public SnapshotLoader spanBlocks(int blocks) {
    return with(next -> next.options.spanBlocks = Checks.atLeast("spanBlocks", blocks, 1));
  }

  /** Sets the parts that an epoch is cut into; by default one for each machine of the first run. */
  public SnapshotLoader lanes(int count) {
    return with(next -> next.options.lanes = Checks.atLeast("lanes", count, 1));
  }

  /**
   * Says which worker this is. By default, torchrun's variables RANK, WORLD_SIZE and
   * GROUP_WORLD_SIZE do; without them, it is alone.
   *
   * @param machines how many the workers are spread over, with neighbouring ranks on each
   */
  public SnapshotLoader rank(int rank, int workers, int machines) {
    return with(
        next -> next.seat = new WorkerRank(rank, workers, Checks.atLeast("machines", machines, 1)));
  }

  /** Goes on after the rows that a state has counted, with any workers and batch size. */
  public SnapshotLoader resume(LoaderState state) {
    return with(next -> next.options.resume = ResumeState.parse(state.toString()));
  }

  /** Leaves out a last step that is not full. */
  public SnapshotLoader dropLast(boolean drop) {
    return with(next -> next.options.dropLast = drop);
  }

  /** Leaves out a last step that has fewer rows than there are workers. */
  public SnapshotLoader dropUneven() {
    return with(next -> next.options.even(LoadOptions.Evening.DROP, null));
  }

  /** Fills short batches with repeated rows, and adds a bool column that is true for the real. */
  public SnapshotLoader fillUneven(String realColumn) {
    return with(next -> next.options.even(LoadOptions.Evening.FILL, realColumn));
  }

  public SnapshotLoader maxBatchBytes(long bytes) {
    return with(next -> next.options.maxBatchBytes = Checks.atLeast("maxBatchBytes", bytes, 1));
  }

  /** Limits the native memory of a pass; 8 GiB by default. Mapped blocks do not count. */
  public SnapshotLoader maxMemory(long bytes) {
    return with(next -> next.maxMemory = Checks.atLeast("maxMemory", bytes, 1));
  }

  public SnapshotLoader dtype(String column, DType dtype) {
    DjlTypes.require(column, dtype);
    return rule(column, rule -> rule.withDType(dtype));
  }

  public SnapshotLoader fill(String column, Number value) {
    return rule(column, rule -> rule.withFill(value));
  }

  public SnapshotLoader fill(String column, String text) {
    return rule(column, rule -> rule.withText(text));
  }

  public SnapshotLoader ragged(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.RAGGED, null));
  }

  public SnapshotLoader pad(String column, Padding padding) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.PADDED, padding));
  }

  public SnapshotLoader perRow(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.ROWS, null));
  }

  public SnapshotLoader stack(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.STACKED, null));
  }

  public SnapshotLoader images(String column, ImageSteps steps) {
    return with(next -> next.options.addImages(column, Internals.program(steps)));
  }

  public SnapshotLoader skipErrors() {
    return skipErrors(LoadOptions.DEFAULT_MAX_ERRORS);
  }

  public SnapshotLoader skipErrors(int most) {
    return with(next -> next.options.maxErrors = Checks.atLeast("The limit", most, 0));
  }

  public SnapshotLoader transform(RowTransform transform) {
    return with(next -> next.options.addTransform(transform));
  }

  public SnapshotLoader collate(TensorFunction<Batch, ?> function) {
    return with(
        next -> next.options.collation = new CollateOptions(options.collation.rules(), function));
  }

  /** Sets the device. The default, {@code auto}, is the GPU of LOCAL_RANK, else the CPU. */
  public SnapshotLoader device(String name) {
    return with(next -> next.device = DeviceChoice.parse(name));
  }

  public SnapshotLoader prefetch(int batches) {
    return with(next -> next.options.prefetch = Checks.atLeast("prefetch", batches, 1));
  }

  public SnapshotLoader threads(int count) {
    return with(next -> next.options.threads = Checks.atLeast("threads", count, 1));
  }

  public SnapshotLoader progress(boolean show) {
    return with(next -> next.progress = show);
  }

  /** Returns this worker's epochs. It reads no block yet. Close the result. */
  public TorchData open() {
    LoadOptions spelled = DatasetShard.spelled(data, options);
    return new DeviceData(
        new DatasetShard(data, spelled, seat == null ? WorkerRank.of(System.getenv()) : seat),
        () -> {},
        spelled,
        TaskEnvironment.alone("snapshot", maxMemory),
        Placement.ofLocalRank(device, System.getenv("LOCAL_RANK")),
        new StatsCounter(null, data.kind()),
        progress);
  }

  private SnapshotLoader rule(String column, UnaryOperator<ColumnRule> change) {
    return with(next -> next.options.collation = options.collation.with(column, change));
  }

  private SnapshotLoader with(Consumer<SnapshotLoader> change) {
    SnapshotLoader next = new SnapshotLoader(data);
    next.options = options.clone();
    next.device = device;
    next.seat = seat;
    next.maxMemory = maxMemory;
    next.progress = progress;
    change.accept(next);
    return next;
  }
}
