package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.dataset.Mixture;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.StepSchedule;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** One worker's share of opened data. It asks the other workers nothing. */
public final class DatasetShard implements WorkerShard {
  static final String LANES = "lanes";
  private static final String WINDOW = "window";
  private static final String SPAN = "span";
  private static final String TEXT_SCALE = "text_scale";

  /** A batch of 256 rows then comes from four fifths of the blocks that it would with no limit. */
  private static final int SPAN_BLOCKS = 640;

  private static final long SHUFFLE_WINDOW = 1L << 30;
  private static final long READ_AHEAD = 256L << 20;

  private final ShardableDataset data;
  private final LoadOptions options;
  private final WorkerRank seat;
  private final EpochOrder.Settings order;
  private final Map<String, String> signature = new TreeMap<>();
  private final ResumeState start;
  private final int version;
  private final long epochRows;

  /** Refuses a state that does not fit. */
  public DatasetShard(ShardableDataset data, LoadOptions options, WorkerRank seat) {
    this.data = data;
    this.options = options;
    this.seat = seat;
    check(data, options);
    boolean shuffled = options.shuffle == LoadOptions.Shuffle.FULL;
    version =
        options.resume == null
            ? ResumeState.OPENED
            : Math.max(ResumeState.WHOLE_BLOCKS, options.resume.version());
    boolean latest = version == ResumeState.OPENED;
    long window = setting(options.windowBytes, WINDOW, shuffled ? SHUFFLE_WINDOW : READ_AHEAD);
    // It allows for text that grows when decoded. That is from a sample, so a state keeps it.
    long scale =
        options.resume == null || !shuffled ? data.textScale() : setting(null, TEXT_SCALE, 1);
    order =
        new EpochOrder.Settings(
            shuffled,
            options.seed,
            (int) setting(options.lanes, LANES, seat.machines()),
            Math.max(1, window / scale),
            shuffled && latest ? (int) setting(options.spanBlocks, SPAN, SPAN_BLOCKS) : 1,
            latest && data.untilAll());
    epochRows = data.rows(order);
    signature.put(LANES, Integer.toString(order.lanes()));
    signature.put("seed", Long.toString(options.seed));
    signature.put(WINDOW, shuffled ? Long.toString(window) : "none");
    if (latest) {
      signature.put(SPAN, shuffled ? Integer.toString(order.span()) : "none");
      if (shuffled && scale > 1) {
        signature.put(TEXT_SCALE, Long.toString(scale));
      }
      if (data instanceof Mixture) {
        signature.put("until", order.restarts() ? "all" : "rows");
      }
    }
    start = options.resume == null ? state(0, 0, 0) : options.resume;
    Epoch.checkOptions(start, signature);
    if (!start.data().equals(data.identity()) || start.rows() > epochRows) {
      throw new TensorException(
          "Cannot resume from this state: it was made on other data (%s), and %s is %s. Open that data, or start without it."
              .formatted(start.data(), data, data.identity()));
    }
    // A machine whose ranks end inside a lane shares that with the next.
    int lanes = order.lanes() / seat.machines() + (order.lanes() % seat.machines() == 0 ? 0 : 2);
    data.requireRoom(order, Math.min(lanes, order.lanes()));
    schedule(0);
  }

  public static void check(ShardableDataset data, LoadOptions options) {
    options.check(data.columns());
    if (data instanceof Mixture mix
        && mix.label() != null
        && mix.label().equals(options.realColumn)) {
      throw new TensorException(
          "\"%s\" names the source. Give fillUneven another name.".formatted(mix.label()));
    }
    if (options.reorders()
        || options.key != null
        || !options.exchange
        || options.shufflesPartitions) {
      throw new TensorException(
          "elementBudget, shuffleBuffer, shufflePartitions, key and exchange are for a DataFrame. A snapshot's order depends on its blocks alone: use shuffle(seed) and windowBytes.");
    }
  }

  /** Returns the options with each column's name in the case that the data has it in. */
  public static LoadOptions spelled(ShardableDataset data, LoadOptions options) {
    List<String> names = data.columns().stream().map(ColumnType::name).toList();
    return options.spelled(name -> Checks.spelled(name, names));
  }

  private long setting(@Nullable Number given, String name, long otherwise) {
    String saved = options.resume == null ? "" : options.resume.options().getOrDefault(name, "");
    return given != null
        ? given.longValue()
        : saved.matches("[1-9]\\d{0,17}") ? Long.parseLong(saved) : otherwise;
  }

  private ResumeState state(int epoch, long step, long rows) {
    return new ResumeState(version, epoch, step, rows, data.identity(), signature);
  }

  private StepSchedule schedule(long consumed) {
    StepSchedule.Ending ending =
        switch (options.evening) {
          case SHRINK -> StepSchedule.Ending.SHRINK;
          case DROP -> StepSchedule.Ending.DROP_UNEVEN;
          case FILL -> StepSchedule.Ending.FILL;
        };
    return new StepSchedule(
        epochRows,
        consumed,
        order.lanes(),
        seat.workers(),
        options.maxRows(),
        options.dropLast ? StepSchedule.Ending.DROP_SHORT : ending);
  }

  @Override
  public BatchSampler epoch(int epoch, StatsCounter meter) {
    return new Pass(Checks.atLeast("The epoch", epoch, 0), meter);
  }

  @Override
  public ResumeState start() {
    return start;
  }

  @Override
  public int firstEpoch() {
    boolean over = start.rows() > 0 && schedule(start.rows()).count() == 0;
    return start.epoch() + (over ? 1 : 0);
  }

  /** Returns those of all workers. */
  @Override
  public long rows() {
    return epochRows;
  }

  @Override
  public long steps() {
    return schedule(0).count();
  }

  @Override
  public List<ColumnType> columns() {
    return data.columns();
  }

  private final class Pass implements BatchSampler {
    private final ResumeState before;
    private final StepSchedule steps;
    private final ShardableDataset.Reader windows;
    private final StatsCounter meter;
    private long step;

    Pass(int epoch, StatsCounter meter) {
      this.before = epoch <= start.epoch() ? start : state(epoch, 0, 0);
      this.steps = schedule(epoch < start.epoch() ? epochRows : before.rows());
      this.windows = data.reader(order, epoch);
      this.meter = meter;
    }

    @Override
    public ResumeState start() {
      return before;
    }

    @Override
    public @Nullable Batched next() {
      if (step == steps.count()) {
        long left = epochRows - steps.before(step++);
        meter.dropped(left / seat.workers() + (seat.rank() < left % seat.workers() ? 1 : 0));
      }
      if (step > steps.count()) {
        return null;
      }
      List<StepSchedule.Run> own = steps.runs(step, seat.rank());
      List<Runnable> releases = new ArrayList<>();
      RowSelection rows = new RowSelection(steps.before(step), options.maxRows());
      // A rank that is left with no row takes its filler from the first.
      for (StepSchedule.Run run : own.isEmpty() ? steps.runs(step, 0) : own) {
        windows.select(run, steps.isFull(step), rows, releases::add);
      }
      if (rows.bytes() > options.maxBatchBytes) {
        throw Batcher.tooLarge(options.maxRows(), rows.size(), options.maxBatchBytes);
      }
      if (options.evening == LoadOptions.Evening.FILL && !steps.isFull(step)) {
        rows =
            rows.filled(own.isEmpty() ? 0 : rows.size(), options.maxRows(), options.maxBatchBytes);
      }
      releases.forEach(rows::onClose);
      step++;
      long consumed = step == steps.count() ? epochRows : steps.before(step);
      return new Batched(
          rows, state(before.epoch(), before.step() + step, consumed), windows.drawn());
    }

    @Override
    public void close() {
      windows.close();
    }
  }
}
