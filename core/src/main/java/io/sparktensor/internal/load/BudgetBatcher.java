package io.sparktensor.internal.load;

import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.Selection;
import io.sparktensor.internal.column.Source;
import java.util.TreeMap;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Batches by a {@link Budget}: a bucket's batch leaves when it is full, and the rest at the end.
 */
final class BudgetBatcher implements Source<Selection>, AutoCloseable {
  private final RowStream input;
  private final Budget budget;
  private final LoadOptions options;
  private final int column;
  private final LongConsumer dropped;
  private final TreeMap<Integer, Selection> buckets = new TreeMap<>();
  private final HeldRows held =
      new HeldRows(
          "What waits in the length buckets",
          "Give fewer buckets or a batchSize, or use shuffle(seed), whose rows wait on disk.");

  BudgetBatcher(
      Source<Records> input, Budget budget, LoadOptions options, int column, LongConsumer dropped) {
    this.input = new RowStream(input);
    this.budget = budget;
    this.options = options;
    this.column = column;
    this.dropped = dropped;
  }

  @Override
  public @Nullable Selection next() {
    for (Records row = input.next(); row != null; row = input.next()) {
      int bucket = budget.bucketOf(row.elements(column, 0));
      int full = budget.rowsPerBatch(bucket, options.maxRows());
      Selection batch = buckets.computeIfAbsent(bucket, unused -> new Selection(0, 16));
      held.add(row);
      batch.add(row, 0, row.bytes(0));
      if (batch.bytes() > options.maxBatchBytes) {
        throw Batcher.tooLarge(full, batch.size(), options.maxBatchBytes);
      }
      if (batch.size() == full) {
        buckets.remove(bucket);
        return leaving(batch);
      }
    }
    if (options.dropLast) {
      buckets.values().forEach(rest -> dropped.accept(rest.size()));
      buckets.clear();
    }
    return buckets.isEmpty() ? null : leaving(buckets.pollFirstEntry().getValue());
  }

  private Selection leaving(Selection batch) {
    IntStream.range(0, batch.size()).forEach(i -> held.remove((Records) batch.chunk(i)));
    return batch;
  }

  @Override
  public void close() {
    held.close();
    buckets.clear();
  }
}
