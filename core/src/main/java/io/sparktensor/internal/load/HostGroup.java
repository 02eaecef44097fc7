package io.sparktensor.internal.load;

import io.sparktensor.internal.column.BatchArena;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Collated batches that share their staging memory, which lasts until each of them is closed.
 *
 * @param failure what kept the next batch from being collated
 */
public record HostGroup(
    List<HostBatch> batches, BatchArena scope, @Nullable RuntimeException failure) {
  public long rows() {
    return batches.stream().mapToLong(HostBatch::rows).sum();
  }

  public long bytes() {
    return batches.stream().mapToLong(HostBatch::bytes).sum();
  }
}
