package io.sparktensor.torch;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.ImageSteps;
import io.sparktensor.Internals;
import io.sparktensor.LoaderState;
import io.sparktensor.Padding;
import io.sparktensor.RowTransform;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.load.ColumnRule;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.order.UnevenSteps;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.DjlTypes;
import io.sparktensor.torch.internal.Telemetry;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;

/**
 * The options that {@code TorchLoader} and {@code SnapshotLoader} share. A loader never changes:
 * each option returns a changed copy. Do not extend this class.
 *
 * <p>By default, fixed tensors, numbers, arrays and MLlib vectors are stacked into one array for
 * each column, ragged tensors come as values and offsets, and all other columns come as lists.
 *
 * @param <L> the loader's own class, which each option returns
 */
public abstract class AbstractLoader<L extends AbstractLoader<L>> implements Cloneable {
  /** Shared between copies, so it is changed only in {@link #with}. */
  LoadOptions options = new LoadOptions();

  /** Makes a loader with the default options. */
  protected AbstractLoader() {
    Telemetry.optOut();
  }

  /**
   * Sets the rows in each rank's batch; 256 by default. With an element budget, it is an upper
   * limit, and there is none by default.
   */
  public L batchSize(int rows) {
    return with(next -> next.batchSize = Checks.atLeast("batchSize", rows, 1));
  }

  /**
   * Batches rows by their number of elements in {@code column}; off by default. Rows of similar
   * length share a bucket, whose batches have as many rows as fit {@code elements} at its longest
   * length. A row over the budget is an error. A dataset's loader reads the length of every row
   * when it is opened.
   *
   * @param bucketBounds the longest length of each bucket. Past the last, or with none, there are
   *     four buckets to each doubling
   */
  public L elementBudget(String column, int elements, int... bucketBounds) {
    return with(next -> next.budget = ElementBudget.of(column, elements, bucketBounds));
  }

  /**
   * Refuses a batch of more than {@code bytes}; 1 GiB by default. A batch is never made smaller.
   * Filler counts, and so does a column's size once it is decoded, padded or made dense.
   */
  public L maxBatchBytes(long bytes) {
    return with(next -> next.maxBatchBytes = Checks.atLeast("maxBatchBytes", bytes, 1));
  }

  /**
   * Leaves out batches that are not full; off by default. Ranks then also even out their steps by
   * dropping.
   */
  public L dropLast(boolean drop) {
    return with(next -> next.dropLast = drop);
  }

  /**
   * Gives all ranks the same number of steps by dropping the rows that are left over. By default,
   * the last batches are made smaller, and every row comes once.
   */
  public L dropUneven() {
    return with(next -> next.evenOut(UnevenSteps.DROP, null));
  }

  /**
   * Fills short batches and missing steps with repeated rows, and adds the bool column {@code
   * realColumn}, which is false for those. It cannot be combined with {@link #dropLast}.
   */
  public L fillUneven(String realColumn) {
    return with(next -> next.evenOut(UnevenSteps.FILL, realColumn));
  }

  /**
   * Gives each epoch its own order, from {@code seed}; off by default. A DataFrame is spooled to
   * local disk and permuted as a whole. A dataset is shuffled in windows of {@link #windowBytes}.
   */
  public L shuffle(long seed) {
    return with(next -> next.shuffle(LoadOptions.Shuffle.FULL, seed));
  }

  /**
   * Sets the one seed of the shuffle, the exchange, image steps and transforms, without turning on
   * a shuffle; 0 by default.
   */
  public L seed(long seed) {
    return with(next -> next.seed = seed);
  }

  /**
   * For a dataset, sets the bytes of rows that are shuffled together; 1 GiB by default. With no
   * shuffle, it is how much is read ahead; 256 MiB by default.
   */
  public L windowBytes(long bytes) {
    return with(next -> next.windowBytes = Checks.atLeast("windowBytes", bytes, 1));
  }

  /**
   * For a dataset, sets how many blocks a shuffled window takes rows from; 640 by default. Fewer
   * need less of the cache and start sooner, but mix sorted rows less. With 1, a window has whole
   * blocks.
   */
  public L spanBlocks(int blocks) {
    return with(next -> next.spanBlocks = Checks.atLeast("spanBlocks", blocks, 1));
  }

  /**
   * For a dataset, sets the number of parts that an epoch is cut into, on which all ranks must
   * agree. By default, there is one for each machine of the first run.
   */
  public L lanes(int count) {
    return with(next -> next.lanes = Checks.atLeast("lanes", count, 1));
  }

  /**
   * Continues after the batches that {@code state} has counted. A state from other data or another
   * order is refused. That of a dataset also resumes under other world sizes and batch sizes.
   */
  public L resume(LoaderState state) {
    return with(next -> next.resume = ResumeState.parse(state.toString()));
  }

  /**
   * Casts {@code column} to {@code dtype} while it is gathered, as {@link
   * io.sparktensor.Tensor#cast} does. This also loads decimals, dates and timestamps as numbers. By
   * default, int16, uint16, uint32 and bfloat16 are widened, since DJL lacks them, and uint64 is
   * refused.
   */
  public L dtype(String column, DType dtype) {
    DjlTypes.require(column, dtype);
    return rule(column, rule -> rule.withDType(dtype));
  }

  /**
   * Replaces the nulls of {@code column} with {@code value}; by default they are an error. {@link
   * TorchBatch#mask} then tells which rows are real.
   */
  public L fill(String column, Number value) {
    return rule(column, rule -> rule.withFill(value));
  }

  /** Replaces the nulls of the string column {@code column} with {@code text}, and gives a mask. */
  public L fill(String column, String text) {
    return rule(column, rule -> rule.withText(text));
  }

  /** Collates {@code column} as values and offsets, which is the default for ragged tensors. */
  public L ragged(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.RAGGED, null));
  }

  /** Collates {@code column} into one array by {@code padding}, with a mask and lengths. */
  public L pad(String column, Padding padding) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.PADDED, padding));
  }

  /** Collates {@code column} into a list with one array for each row. */
  public L perRow(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.ROWS, null));
  }

  /** Stacks the ragged {@code column}, whose rows a transform such as a crop gives one shape. */
  public L stack(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.STACKED, null));
  }

  /** Decodes and augments {@code column} by {@code steps}, in parallel, before any transform. */
  public L images(String column, ImageSteps steps) {
    return with(next -> next.addImages(column, Internals.program(steps)));
  }

  /**
   * Adds a transform, which runs on every row in every epoch, in parallel, before collation.
   * Several run in the order in which they were added.
   */
  public L transform(RowTransform transform) {
    return with(next -> next.addTransform(transform));
  }

  /** Skips up to 100 rows that fail, as {@link #skipErrors(int)} does. */
  public L skipErrors() {
    return skipErrors(100);
  }

  /**
   * Leaves out rows whose image steps or transform fail, up to {@code most} for each rank and
   * epoch. Their batches are smaller, so the steps stay equal. By default, such a row is an error.
   */
  public L skipErrors(int most) {
    return with(next -> next.maxErrors = Checks.atLeast("The limit", most, 0));
  }

  /**
   * Builds each batch with {@code function}, which runs on several threads at once. It returns any
   * nesting of lists and maps, which {@link TorchBatch#result} gives back. Each {@code Tensor},
   * {@code Ragged}, {@code Padded}, {@code TensorChunks} or {@link Batch} in that moves to the
   * device.
   */
  public L collate(TensorFunction<Batch, ?> function) {
    return with(next -> next.collateFunction = function);
  }

  /**
   * Sets the device: {@code cpu}, {@code cuda}, one such as {@code cuda:1}, or the default {@code
   * auto}. That is the GPU that Spark gave the task or, with no Spark, the GPU of LOCAL_RANK; else
   * the CPU.
   */
  public L device(String name) {
    var unused = DeviceChoice.parse(name);
    return with(next -> next.device = name);
  }

  /**
   * Sets how many batches each stage prepares ahead; 2 by default. Small batches travel in groups
   * of up to 8 MB, and a group counts as one.
   */
  public L prefetch(int batches) {
    return with(next -> next.prefetch = Checks.atLeast("prefetch", batches, 1));
  }

  /**
   * Sets the threads that gather, transform and collate. By default there is one for each core:
   * from 2 to 8, or with image steps or a function, up to 64.
   */
  public L threads(int count) {
    return with(next -> next.threads = Checks.atLeast("threads", count, 1));
  }

  /** Draws a progress bar on standard error, except in Spark's tasks; off by default. */
  public L progress(boolean show) {
    return with(next -> next.progress = show);
  }

  /** Returns a loader with the same options. */
  @SuppressWarnings("unchecked")
  protected L copy() {
    try {
      return (L) clone();
    } catch (CloneNotSupportedException e) {
      throw new AssertionError(e);
    }
  }

  L with(Consumer<LoadOptions> change) {
    L next = copy();
    next.options = options.clone();
    change.accept(next.options);
    return next;
  }

  private L rule(String column, UnaryOperator<ColumnRule> change) {
    return with(next -> next.changeRule(column, change));
  }
}
