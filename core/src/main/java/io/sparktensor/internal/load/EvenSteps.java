package io.sparktensor.internal.load;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.order.UnevenSteps;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.function.LongConsumer;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Turns the batches that a worker's rows make into the number of steps that all workers take. */
final class EvenSteps implements PullIterator<RowSelection> {
  private final PullIterator<RowSelection> input;
  private final LoadOptions options;
  private final LongConsumer dropped;
  private final Deque<RowSelection> pieces = new ArrayDeque<>();
  private long stepsLeft;
  private long batchesLeft;
  private long rowsLeft;
  private @Nullable RowSelection last;

  /** The input's rows must be in blocks that need no release, as a spool's are. */
  EvenSteps(
      PullIterator<RowSelection> input,
      SpoolShard.Summary own,
      long steps,
      LoadOptions options,
      LongConsumer dropped) {
    this.input = input;
    this.options = options;
    this.dropped = dropped;
    this.stepsLeft = steps;
    this.batchesLeft = own.batches();
    this.rowsLeft = own.rows();
  }

  /** Returns the steps of every worker, or refuses shards that cannot be evened out. */
  static long agree(List<SpoolShard.Summary> shards, LoadOptions options) {
    LongStream batches = shards.stream().mapToLong(SpoolShard.Summary::batches);
    if (drops(options)) {
      long steps = batches.min().orElseThrow();
      if (steps == 0 && shards.stream().anyMatch(shard -> shard.batches() > 0)) {
        throw new TensorException(
            "One worker has no batch, so all would drop every row; they have %s rows. Use %sfewer workers or smaller batches."
                .formatted(
                    shards.stream().map(SpoolShard.Summary::rows).toList(),
                    options.exchange ? "" : "the exchange, "));
      }
      return steps;
    }
    long steps = batches.max().orElseThrow();
    long fewest = shards.stream().mapToLong(SpoolShard.Summary::rows).min().orElseThrow();
    if (fewest < (options.uneven == UnevenSteps.FILL ? Math.min(steps, 1) : steps)) {
      throw new TensorException(
          "Every worker must take %d steps, but one has only %d rows; they have %s. Use %s%s."
              .formatted(
                  steps,
                  fewest,
                  shards.stream().map(SpoolShard.Summary::rows).toList(),
                  options.exchange ? "" : "the exchange, ",
                  fewest == 0
                      ? "fewer workers"
                      : "larger batches, dropUneven() or fillUneven(column)"));
    }
    return steps;
  }

  /** Returns whether to drop batches. {@code dropLast} allows no short batch, so no splitting. */
  private static boolean drops(LoadOptions options) {
    return options.uneven == UnevenSteps.DROP
        || (options.dropLast && options.uneven == UnevenSteps.SHRINK);
  }

  @Override
  public @Nullable RowSelection next() {
    if (stepsLeft == 0) {
      dropped.accept(rowsLeft);
      rowsLeft = 0;
      return null;
    }
    if (pieces.isEmpty() && batchesLeft > 0) {
      last = requireNonNull(input.next());
      batchesLeft--;
      rowsLeft -= last.size();
      cut(last);
    }
    stepsLeft--;
    RowSelection batch = pieces.poll();
    if (options.uneven != UnevenSteps.FILL) {
      return batch;
    }
    RowSelection source = batch == null ? requireNonNull(last) : batch;
    return source.filled(
        batch == null ? 0 : batch.size(),
        options.budget == null ? options.maxRows() : source.size(),
        options.maxBatchBytes);
  }

  /**
   * Splits a batch to make up missing steps. The last batches are split, and earlier ones only if
   * those have too few rows.
   */
  private void cut(RowSelection batch) {
    long missing = stepsLeft - 1 - batchesLeft;
    if (options.uneven == UnevenSteps.FILL || missing <= 0) {
      pieces.add(batch);
      return;
    }
    long share = missing / (batchesLeft + 1);
    long beyondLaterBatches = missing - (rowsLeft - batchesLeft);
    int count = (int) Math.min(batch.size(), 1 + Math.max(share, beyondLaterBatches));
    for (long piece = 0; piece < count; piece++) {
      pieces.add(
          batch.range(
              (int) (piece * batch.size() / count), (int) ((piece + 1) * batch.size() / count)));
    }
  }
}
