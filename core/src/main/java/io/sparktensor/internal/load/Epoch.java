package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.memory.BufferPool;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.LongConsumer;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * One pass over some rows: batches them, numbers the batches, and skips those that a resumed state
 * has seen. Skipped batches are never collated.
 */
public final class Epoch implements BatchSampler {
  private static final long LARGEST_VIEW = 256 << 20;

  private final int epoch;
  private final LoadOptions options;
  private final Map<String, String> signature;
  private final Fingerprint fingerprint;
  private final ResumeState start;
  private final List<AutoCloseable> resources = new ArrayList<>();
  private PullIterator<RowSelection> batches = () -> null;
  private long step;

  /** Identifies the data, as far as it is known. */
  interface Fingerprint {
    default void add(RowSelection batch) {}

    String value();
  }

  Epoch(int epoch, LoadOptions options, Map<String, String> signature, Fingerprint fingerprint) {
    this.epoch = Checks.atLeast("The epoch", epoch, 0);
    this.options = options;
    this.signature = signature;
    this.fingerprint = fingerprint;
    ResumeState resume = options.resume;
    this.start = resume != null && epoch <= resume.epoch() ? resume : state(0);
  }

  /**
   * Returns a pass over rows that are read once, as they come. Such a state identifies the rows
   * that were consumed, since the rest are not known yet.
   *
   * @param stream numbers this stream among those that share a seed
   * @param blocks on the heap, if the options reorder rows
   */
  public static BatchSampler ofStream(
      int epoch,
      LoadOptions options,
      PullIterator<Block> blocks,
      BlockSchema schema,
      int stream,
      BufferPool pool,
      StatsCounter meter) {
    Map<String, String> signature = options.signature(1, "stream");
    if (options.resume != null) {
      checkOptions(options.resume, signature);
    }
    boolean fills = options.evening == LoadOptions.Evening.FILL && options.budget == null;
    Fingerprint consumed =
        schema.marks().contains(MetadataColumn.HASH)
            ? new StreamFingerprint(schema, options.resumesVersion1())
            : () -> "";
    PullIterator<RowSelection> rows =
        options.reorders()
            ? () -> Optional.ofNullable(blocks.next()).map(RowSelection::of).orElse(null)
            : new Batcher(
                blocks::next, options.maxRows(), options.maxBatchBytes, Batcher.Overflow.REFUSE);
    return new Epoch(epoch, options, signature, consumed)
        .over(
            rows,
            pool,
            SeededHash.of(options.seed, SeededHash.SHUFFLE, epoch, stream),
            meter::dropped,
            batches -> fills ? filled(batches, options) : batches);
  }

  /**
   * Returns the one pass over a partition, in which a batch is a view of its block where it can be.
   */
  public static BatchSampler ofPartition(
      LoadOptions options,
      RowReader reader,
      BlockSchema schema,
      int partition,
      TaskResources workspace,
      StatsCounter meter) {
    long limit =
        Math.min(options.maxBatchBytes, Math.min(LARGEST_VIEW, workspace.host().maxBytes() / 8));
    RowsToBlocks blocks =
        options.reorders()
            ? new RowsToBlocks(reader, schema, options, partition, null)
            : new RowsToBlocks(reader, schema, options, partition, workspace.pool())
                .inBatches(options.maxRows(), limit);
    return ofStream(0, options, blocks, schema, partition, workspace.pool(), meter);
  }

  private static PullIterator<RowSelection> filled(
      PullIterator<RowSelection> batches, LoadOptions options) {
    return () -> {
      try (RowSelection batch = batches.next()) {
        return batch == null
            ? null
            : batch.filled(batch.size(), options.maxRows(), options.maxBatchBytes);
      }
    };
  }

  /**
   * Gives the pass its rows.
   *
   * @param rows the batches, unless the options reorder rows
   * @param pool null if they are in a spool
   */
  Epoch over(
      PullIterator<RowSelection> rows,
      @Nullable BufferPool pool,
      long seed,
      LongConsumer dropped,
      UnaryOperator<PullIterator<RowSelection>> evening) {
    if (options.reorders()) {
      ReorderingBatcher reordered = new ReorderingBatcher(rows, pool, options, seed);
      resources.add(reordered);
      batches = evening.apply(kept(reordered, reordered::isFull, dropped));
    } else {
      batches = evening.apply(kept(rows, batch -> batch.size() == options.maxRows(), dropped));
    }
    return this;
  }

  private PullIterator<RowSelection> kept(
      PullIterator<RowSelection> all, Predicate<RowSelection> isFull, LongConsumer dropped) {
    return () -> {
      RowSelection batch = all.next();
      while (batch != null && options.dropLast && !isFull.test(batch)) {
        dropped.accept(batch.size());
        batch.close();
        batch = all.next();
      }
      return batch;
    };
  }

  static void checkOptions(ResumeState state, Map<String, String> signature) {
    Map<String, String> saved = state.options();
    boolean opened = signature.containsKey(DatasetShard.LANES);
    if (opened != (state.version() >= ResumeState.WHOLE_BLOCKS)) {
      throw new TensorException(
          "Cannot resume from this state: it was made on %s. Load the data as it was then, or start without it."
              .formatted(opened ? "a DataFrame" : "opened data, and this is a DataFrame"));
    }
    List<String> differences =
        signature.keySet().stream()
            .filter(name -> !Objects.equals(saved.get(name), signature.get(name)))
            .map(
                name ->
                    "%s was %s and is now %s".formatted(name, saved.get(name), signature.get(name)))
            .toList();
    if (!differences.isEmpty()) {
      throw new TensorException(
          "Cannot resume from this state: "
              + String.join("; ", differences)
              + ". Use the options and the call that made it, or start without it.");
    }
  }

  static void checkData(ResumeState state, String fingerprint, boolean hasItsSteps) {
    if (!hasItsSteps || !state.data().equals(fingerprint)) {
      throw new TensorException(
          "Cannot resume from step %d of this state: it was made on other data (%s), or on this data (%s) in another order. Load the same rows, with a key if their files or partitions may differ; or start without it."
              .formatted(state.step(), state.data(), fingerprint));
    }
  }

  @Override
  public ResumeState start() {
    return start;
  }

  @Override
  public @Nullable Batched next() {
    if (epoch < start.epoch()) {
      return null;
    }
    while (step < start.step()) {
      try (RowSelection seen = take()) {
        if (seen == null || step == start.step()) {
          checkData(start, fingerprint.value(), seen != null);
        }
      }
    }
    RowSelection batch = take();
    return batch == null ? null : new Batched(batch, state(step));
  }

  private ResumeState state(long steps) {
    return new ResumeState(options.stateVersion(), epoch, steps, 0, fingerprint.value(), signature);
  }

  private @Nullable RowSelection take() {
    RowSelection batch = batches.next();
    if (batch != null) {
      step++;
      fingerprint.add(batch);
    }
    return batch;
  }

  @Override
  public void close() {
    Failures.closeAll(resources);
  }
}
