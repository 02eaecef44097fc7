package io.sparktensor.internal.load;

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
import io.sparktensor.internal.order.UnevenSteps;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.LongConsumer;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * One epoch over a DataFrame's rows, from a stream or a spool. It batches them, numbers the
 * batches, and skips those that a resumed state has seen. Skipped batches are never collated.
 */
public final class Epoch implements BatchSampler {
  private static final long LARGEST_VIEW = 256 << 20;

  private final int epoch;
  private final LoadOptions options;
  private final Map<String, String> signature;
  private final Fingerprint fingerprint;
  private final ResumeState start;
  private final List<AutoCloseable> closeables = new ArrayList<>();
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
   * Returns a pass over rows that are read once, as they come. Its states identify only the rows
   * that were consumed, since the rest are not known yet.
   *
   * @param stream numbers this stream among those that share a seed
   * @param blocks must be on the heap if the options reorder rows
   */
  public static Epoch ofStream(
      int epoch,
      LoadOptions options,
      PullIterator<Block> blocks,
      BlockSchema schema,
      int stream,
      BufferPool pool,
      StatsCounter counter) {
    Map<String, String> signature = options.signature(1, "stream");
    if (options.resume != null) {
      options.resume.checkOptions(signature, false);
    }
    boolean fills = options.uneven == UnevenSteps.FILL && options.budget == null;
    Fingerprint consumed =
        schema.metadataColumns().contains(MetadataColumn.HASH)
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
            counter::dropped,
            batches -> fills ? filled(batches, options) : batches);
  }

  /** Returns the one pass over a partition. Where it can, a batch is a view of its block. */
  public static BatchSampler ofPartition(
      LoadOptions options,
      RowReader reader,
      BlockSchema schema,
      int partition,
      TaskResources resources,
      StatsCounter counter) {
    long limit =
        Math.min(
            options.maxBatchBytes, Math.min(LARGEST_VIEW, resources.environment().maxBytes() / 8));
    RowsToBlocks blocks =
        options.reorders()
            ? new RowsToBlocks(reader, schema, options, partition, null)
            : new RowsToBlocks(reader, schema, options, partition, resources.pool())
                .inBatches(options.maxRows(), limit);
    return ofStream(0, options, blocks, schema, partition, resources.pool(), counter);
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
   * Sets the epoch's input.
   *
   * @param rows whole batches or, if the options reorder rows, pieces of any size
   * @param pool null if the rows are in a spool
   * @param evenOut makes the number of steps the same for all workers
   */
  Epoch over(
      PullIterator<RowSelection> rows,
      @Nullable BufferPool pool,
      long seed,
      LongConsumer dropped,
      UnaryOperator<PullIterator<RowSelection>> evenOut) {
    if (options.reorders()) {
      ReorderingBatcher reordered = new ReorderingBatcher(rows, pool, options, seed);
      closeables.add(reordered);
      batches = evenOut.apply(kept(reordered, reordered::isFull, dropped));
    } else {
      batches = evenOut.apply(kept(rows, batch -> batch.size() == options.maxRows(), dropped));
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

  /** Closes {@code resource} when this pass is closed. */
  public Epoch closing(AutoCloseable resource) {
    closeables.add(resource);
    return this;
  }

  @Override
  public ResumeState start() {
    return start;
  }

  @Override
  public @Nullable PlannedBatch next() {
    if (epoch < start.epoch()) {
      return null;
    }
    while (step < start.step()) {
      try (RowSelection seen = take()) {
        if (seen == null || step == start.step()) {
          start.checkData(fingerprint.value(), seen != null);
        }
      }
    }
    RowSelection batch = take();
    return batch == null ? null : new PlannedBatch(batch, state(step));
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
    Failures.closeAll(closeables);
  }
}
