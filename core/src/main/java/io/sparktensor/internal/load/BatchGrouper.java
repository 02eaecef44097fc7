package io.sparktensor.internal.load;

import io.sparktensor.internal.column.PullIterator;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Joins small batches into groups, since handing one to another thread or to a GPU has a fixed
 * cost. The first groups are small, and so are those of a slow input.
 */
public final class BatchGrouper implements PullIterator<List<BatchSampler.PlannedBatch>> {
  static final long BYTES = 8 << 20;
  private static final int MOST_BATCHES = 256;
  private static final long PATIENCE_NANOS = 5_000_000;

  private final PullIterator<BatchSampler.PlannedBatch> sampler;
  private final LongSupplier maxBytes;
  private final StatsCounter counter;
  private int batches = 1;
  private boolean ended;
  private @Nullable RuntimeException failure;

  /** Ends a group when one more batch as large as its last would take it past {@code maxBytes}. */
  public BatchGrouper(
      PullIterator<BatchSampler.PlannedBatch> sampler,
      LongSupplier maxBytes,
      StatsCounter counter) {
    this.sampler = sampler;
    this.maxBytes = maxBytes;
    this.counter = counter;
  }

  @Override
  public @Nullable List<BatchSampler.PlannedBatch> next() {
    long start = System.nanoTime();
    List<BatchSampler.PlannedBatch> group = new ArrayList<>();
    long rows = 0;
    long bytes = 0;
    try {
      while (!ended && group.size() < batches) {
        BatchSampler.PlannedBatch batch = sampler.next();
        ended = batch == null;
        if (batch != null) {
          group.add(batch);
          rows += batch.rows().size();
          bytes += batch.rows().bytes();
          if (bytes + batch.rows().bytes() >= maxBytes.getAsLong()
              || System.nanoTime() - start > PATIENCE_NANOS) {
            break;
          }
        }
      }
    } catch (RuntimeException e) {
      // Thrown later, once the batches before it have been taken.
      failure = e;
      ended = true;
    }
    if (group.isEmpty()) {
      if (failure != null) {
        throw failure;
      }
      return null;
    }
    batches = Math.min(2 * batches, MOST_BATCHES);
    counter.worked(StatsCounter.Stage.READ, rows, bytes, start);
    return group;
  }

  static long bytes(List<BatchSampler.PlannedBatch> group) {
    return group.stream().mapToLong(batch -> batch.rows().bytes()).sum();
  }
}
