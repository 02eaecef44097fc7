package io.sparktensor.internal.load;

import io.sparktensor.internal.column.BatchArena;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Collated batches that share their staging memory, which lasts until all of them are closed.
 *
 * @param failure the exception from the batch after the last one, if that failed
 */
public record HostGroup(
    List<HostBatch> batches, BatchArena arena, @Nullable RuntimeException failure) {
  /** Passes on the next of its batches. After the last one, it throws any failure. */
  public <T> @Nullable T orFailure(@Nullable T next) {
    if (next == null && failure != null) {
      throw failure;
    }
    return next;
  }

  public long rows() {
    return batches.stream().mapToLong(HostBatch::rows).sum();
  }

  public long bytes() {
    return batches.stream().mapToLong(HostBatch::bytes).sum();
  }
}
