package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.dataset.BucketPools;
import io.sparktensor.internal.dataset.Mixture;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.StepSchedule;
import io.sparktensor.internal.order.UnevenSteps;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** One worker's share of a dataset. It computes that alone, without talking to other workers. */
public final class DatasetShard extends WorkerShard {
  private static final String LANES = "lanes";
  private static final String WINDOW = "window";
  private static final String SPAN = "span";
  private static final String TEXT_SCALE = "text_scale";
  private static final String BUDGET = "element_budget";

  /** The default span, with which a batch of 256 mixes 4/5 as many blocks as with no limit. */
  private static final int SPAN_BLOCKS = 640;

  private static final long SHUFFLE_WINDOW = 1L << 30;
  private static final long READ_AHEAD = 256L << 20;

  private final ShardableDataset dataset;

  /** The rows that the first epoch began with, which after an append are an earlier revision. */
  private final ShardableDataset begun;

  private final WorkerRank worker;
  private final EpochOrder.Settings order;
  private final Map<String, String> signature = new TreeMap<>();
  private final ResumeState start;
  private final int version;
  private final int firstEpoch;
  private final @Nullable BudgetPlanner budget;

  /** The steps of the epoch that was started last. Only a recipe with a budget varies in them. */
  private volatile long epochSteps;

  /** Refuses a state that does not fit. */
  public DatasetShard(
      ShardableDataset dataset, LoadOptions given, WorkerRank worker, StatsCounter counter) {
    super(checked(dataset, given), dataset.columns(), counter);
    this.dataset = dataset;
    this.worker = worker;
    boolean shuffled = options.shuffle == LoadOptions.Shuffle.FULL;
    version =
        options.resume == null
            ? ResumeState.DATASET_VERSION
            : Math.max(ResumeState.WHOLE_BLOCKS_VERSION, options.resume.version());
    boolean latest = version == ResumeState.DATASET_VERSION;
    // Otherwise the windows are only the read-ahead, and do not decide which rows share a batch.
    boolean windowed = shuffled || options.budget != null;
    long window = setting(options.windowBytes, WINDOW, windowed ? SHUFFLE_WINDOW : READ_AHEAD);
    // Windows shrink where text grows when decoded. The factor is sampled, so the state stores it.
    long scale =
        options.resume == null || !windowed ? dataset.textScale() : setting(null, TEXT_SCALE, 1);
    order =
        new EpochOrder.Settings(
            shuffled,
            options.seed,
            (int) setting(options.lanes, LANES, worker.machines()),
            Math.max(1, window / scale),
            shuffled && latest ? (int) setting(options.spanBlocks, SPAN, SPAN_BLOCKS) : 1,
            latest && dataset.untilAll());
    signature.put(LANES, Integer.toString(order.lanes()));
    signature.put("seed", Long.toString(options.seed));
    signature.put(WINDOW, windowed ? Long.toString(window) : "none");
    if (options.budget != null) {
      signature.put(BUDGET, options.budget.toString());
      signature.put("batch_size", Objects.toString(options.batchSize, "none"));
      signature.put("drop_last", Boolean.toString(options.dropLast));
    }
    if (latest) {
      signature.put(SPAN, shuffled ? Integer.toString(order.span()) : "none");
      if (windowed && scale > 1) {
        signature.put(TEXT_SCALE, Long.toString(scale));
      }
      if (dataset instanceof Mixture) {
        signature.put("until", order.restarts() ? "all" : "rows");
      }
    }
    start = options.resume == null ? startOf(0) : options.resume;
    if (options.budget == null && start.options().containsKey(BUDGET)) {
      start.checkOptions(Map.of(BUDGET, "none"), true);
    }
    start.checkOptions(signature, true);
    budget =
        options.budget == null ? null : new BudgetPlanner(options.budget, options, order, worker);
    begun = start.data().equals(dataset.identity()) ? dataset : beforeAppends();
    if (start.rows() > begun.rows(orderOf(begun))) {
      throw new TensorException(otherData(""));
    }
    // A machine whose ranks end inside a lane shares that with the next.
    int lanes =
        order.lanes() / worker.machines() + (order.lanes() % worker.machines() == 0 ? 0 : 2);
    dataset.requireRoom(orderOf(dataset), Math.min(lanes, order.lanes()));
    if (!begun.identity().equals(dataset.identity())) {
      begun.requireRoom(orderOf(begun), Math.min(lanes, order.lanes()));
    }
    boolean over = stepsLeft(begun, start.epoch(), start.rows()) == 0 && start.rows() > 0;
    firstEpoch = start.epoch() + (over ? 1 : 0);
    epochSteps = stepsLeft(dataset, firstEpoch, 0);
  }

  /** Opens the rows of the resumed state, which are not the dataset's present ones. */
  private ShardableDataset beforeAppends() {
    List<String> own = dataset.revisions();
    if (start.revisions().equals(own) || start.revisions().size() != own.size()) {
      throw new TensorException(otherData(""));
    }
    ShardableDataset earlier;
    try {
      earlier = dataset.at(start.revisions());
    } catch (TensorException e) {
      throw new TensorException(
          otherData("It cannot go back to the rows that it began with: " + e.getMessage() + " "),
          e);
    }
    if (!earlier.identity().equals(start.data())) {
      throw new TensorException(otherData(""));
    }
    return earlier;
  }

  private String otherData(String cause) {
    return "Cannot resume from this state: it was made on other data (%s), and %s is %s. %sOpen that data, or start without it."
        .formatted(start.data(), dataset, dataset.identity(), cause);
  }

  /** Returns the options with the dataset's spelling of each column, or refuses them. */
  public static LoadOptions checked(ShardableDataset dataset, LoadOptions given) {
    List<String> names = dataset.columns().stream().map(ColumnType::name).toList();
    LoadOptions options = given.spelled(name -> Checks.spelled(name, names));
    options.check(dataset.columns());
    if (dataset instanceof Mixture mix
        && mix.sourceColumn() != null
        && mix.sourceColumn().equals(options.realColumn)) {
      throw new TensorException(
          "\"%s\" names the source. Give fillUneven another name.".formatted(mix.sourceColumn()));
    }
    if (options.budget != null) {
      options.budget.columnAmong(dataset.columns());
    }
    if (options.shuffle == LoadOptions.Shuffle.BUFFER
        || options.key != null
        || !options.exchange
        || options.shufflesPartitions) {
      throw new TensorException(
          "shuffleBuffer, shufflePartitions, key and exchange are for a DataFrame. A snapshot's order depends on its blocks alone: use shuffle(seed) and windowBytes.");
    }
    return options;
  }

  /** Returns an option as it was given, or else the resumed state's, or else the default. */
  private long setting(@Nullable Number given, String name, long otherwise) {
    String saved = options.resume == null ? "" : options.resume.options().getOrDefault(name, "");
    return given != null
        ? given.longValue()
        : saved.matches("[1-9]\\d{0,17}") ? Long.parseLong(saved) : otherwise;
  }

  /** An epoch that has not begun takes the rows as they are now. */
  private ShardableDataset dataOf(int epoch) {
    return epoch <= start.epoch() ? begun : dataset;
  }

  private ResumeState startOf(int epoch) {
    List<String> revisions = dataset.revisions();
    boolean hasRevisions =
        version == ResumeState.DATASET_VERSION && !revisions.stream().allMatch(String::isEmpty);
    return new ResumeState(
        version, epoch, 0, 0, dataset.identity(), signature, hasRevisions ? revisions : List.of());
  }

  /** Returns the settings that the windows are laid out by. */
  private EpochOrder.Settings orderOf(ShardableDataset data) {
    return budget == null ? order : BucketPools.orderSettings(data, order);
  }

  /** Refuses more workers than the rows can give a batch in each step. */
  private long stepsLeft(ShardableDataset data, int epoch, long consumed) {
    return budget == null
        ? schedule(data, consumed).count()
        : budget.schedule(data, epoch, consumed).count();
  }

  private StepSchedule schedule(ShardableDataset data, long consumed) {
    return new StepSchedule(
        data.rows(order),
        consumed,
        order.lanes(),
        worker.workers(),
        options.maxRows(),
        options.uneven,
        options.dropLast);
  }

  @Override
  public BatchSampler epoch(int epoch, StatsCounter epochCounter) {
    ShardableDataset data = dataOf(Checks.atLeast("The epoch", epoch, 0));
    ResumeState before = epoch <= start.epoch() ? start : startOf(epoch);
    long consumed = epoch < start.epoch() ? data.rows(orderOf(data)) : before.rows();
    if (budget == null) {
      return new EpochSampler(data, before, consumed, epochCounter);
    }
    epochSteps = stepsLeft(dataset, before.epoch(), 0);
    return budget.sampler(data, before, consumed, epochCounter);
  }

  @Override
  public List<ColumnType> columns(int epoch) {
    return dataOf(epoch).columns();
  }

  @Override
  public ResumeState start() {
    return start;
  }

  @Override
  public int firstEpoch() {
    return firstEpoch;
  }

  /** Returns the rows of all workers in an epoch. */
  @Override
  public long rows() {
    return dataset.rows(orderOf(dataset));
  }

  @Override
  public long steps() {
    return epochSteps;
  }

  private final class EpochSampler implements BatchSampler {
    private final ResumeState before;
    private final long epochRows;
    private final StepSchedule steps;
    private final ShardableDataset.Reader windows;
    private final StatsCounter epochCounter;
    private long step;

    EpochSampler(
        ShardableDataset data, ResumeState before, long consumed, StatsCounter epochCounter) {
      this.before = before;
      this.epochRows = data.rows(order);
      this.steps = schedule(data, consumed);
      this.windows = data.reader(order, before.epoch());
      this.epochCounter = epochCounter;
    }

    @Override
    public ResumeState start() {
      return before;
    }

    @Override
    public @Nullable PlannedBatch next() {
      if (step == steps.count()) {
        long left = epochRows - steps.before(step++);
        epochCounter.dropped(
            left / worker.workers() + (worker.rank() < left % worker.workers() ? 1 : 0));
      }
      if (step > steps.count()) {
        return null;
      }
      List<StepSchedule.Run> own = steps.runs(step, worker.rank());
      List<Runnable> releases = new ArrayList<>();
      RowSelection rows = new RowSelection(steps.before(step), options.maxRows());
      // A rank that is left with no row takes its filler from the first.
      for (StepSchedule.Run run : own.isEmpty() ? steps.runs(step, 0) : own) {
        windows.select(run, steps.isFull(step), rows, releases::add);
      }
      if (rows.bytes() > options.maxBatchBytes) {
        throw Batcher.tooLarge(options.maxRows(), rows.size(), options.maxBatchBytes);
      }
      if (options.uneven == UnevenSteps.FILL && !steps.isFull(step)) {
        rows =
            rows.filled(own.isEmpty() ? 0 : rows.size(), options.maxRows(), options.maxBatchBytes);
      }
      releases.forEach(rows::onClose);
      step++;
      long consumed = step == steps.count() ? epochRows : steps.before(step);
      return new PlannedBatch(rows, before.after(step, consumed), windows.mixedRows());
    }

    @Override
    public void close() {
      windows.close();
    }
  }
}
