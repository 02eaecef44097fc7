package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.batch.Source;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** Shuffles a stream: fills a buffer up to a size, and from then on makes room at random. */
final class ShuffleBuffer implements Source<Records>, AutoCloseable {
  /** The objects around each buffered row. It counts towards the size, so it must never change. */
  private static final int ROW_OVERHEAD = 192;

  /** What all buffers of this JVM hold on the heap. */
  private static final AtomicLong HEAP_BYTES = new AtomicLong();

  private final RowStream input;
  private final long maxBytes;
  private final long seed;
  private final long heapLimit;
  private final List<Records> rows = new ArrayList<>();
  private final AtomicLong heapBytes = new AtomicLong();
  private @Nullable Records waiting;
  private long bytes;
  private long picks;

  ShuffleBuffer(Source<Records> input, long maxBytes, long seed) {
    this.input = new RowStream(input);
    this.maxBytes = maxBytes;
    this.seed = seed;
    this.heapLimit = Runtime.getRuntime().maxMemory() / 3;
  }

  @Override
  public @Nullable Records next() {
    while ((waiting = waiting == null ? input.next() : waiting) != null
        && (rows.isEmpty() || bytes + waiting.bytes(0) + ROW_OVERHEAD <= maxBytes)) {
      rows.add(waiting);
      account(waiting, 1);
      waiting = null;
    }
    if (rows.isEmpty()) {
      return null;
    }
    Collections.swap(
        rows, (int) Long.remainderUnsigned(Mix.of(seed, picks++), rows.size()), rows.size() - 1);
    Records picked = rows.remove(rows.size() - 1);
    account(picked, -1);
    return picked;
  }

  private void account(Records row, int sign) {
    bytes += sign * (row.bytes(0) + ROW_OVERHEAD);
    long heap = sign * (row.detachedBytes(0) + ROW_OVERHEAD);
    heapBytes.addAndGet(heap);
    if (HEAP_BYTES.addAndGet(heap) > heapLimit && sign > 0) {
      throw new TensorException(
          "A shuffle buffer of %d bytes does not fit: this JVM's buffers may take %d, a third of its heap. Use a smaller one, a larger heap, or shuffle(seed), which uses the disk."
              .formatted(maxBytes, heapLimit));
    }
  }

  @Override
  public void close() {
    HEAP_BYTES.addAndGet(-heapBytes.getAndSet(0));
    rows.clear();
  }
}
