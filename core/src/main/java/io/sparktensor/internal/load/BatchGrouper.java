package io.sparktensor.internal.load;

import io.sparktensor.internal.column.PullIterator;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Joins small batches into groups, since handing one to another thread, or to a GPU, costs more
 * than its bytes do. The first groups are small, and so are those of a slow feed.
 */
public final class BatchGrouper implements PullIterator<List<BatchSampler.Batched>> {
  static final long BYTES = 8 << 20;
  private static final int MOST_BATCHES = 256;
  private static final long PATIENCE_NANOS = 5_000_000;

  private final PullIterator<BatchSampler.Batched> feed;
  private final LongSupplier maxBytes;
  private final StatsCounter meter;
  private int batches = 1;
  private boolean ended;
  private @Nullable RuntimeException failure;

  /** A group ends before a batch like its last would take it past {@code maxBytes}. */
  public BatchGrouper(
      PullIterator<BatchSampler.Batched> feed, LongSupplier maxBytes, StatsCounter meter) {
    this.feed = feed;
    this.maxBytes = maxBytes;
    this.meter = meter;
  }

  @Override
  public @Nullable List<BatchSampler.Batched> next() {
    long start = System.nanoTime();
    List<BatchSampler.Batched> group = new ArrayList<>();
    long rows = 0;
    long bytes = 0;
    try {
      while (!ended && group.size() < batches) {
        BatchSampler.Batched batch = feed.next();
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
      // It takes its place after the batches before it.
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
    meter.worked(StatsCounter.Step.READ, rows, bytes, start);
    return group;
  }

  static long bytes(List<BatchSampler.Batched> group) {
    return group.stream().mapToLong(batch -> batch.rows().bytes()).sum();
  }
}
