package io.sparktensor.internal.memory;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Iterator;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * Keeps large freed allocations for a second, for the executor's next task. The first touch of
 * fresh memory takes several times as long as a copy into it. A new allocation first frees as many
 * kept bytes.
 */
final class RecentMemory implements HostMemory {
  private static final long SMALLEST = 256 << 10;
  private static final long KEEP_NANOS = Duration.ofSeconds(1).toNanos();

  private final HostMemory source;
  private final Map<Long, Long> sizes = new HashMap<>();

  /** The newest first. */
  private final Deque<Kept> kept = new ArrayDeque<>();

  private boolean sweeping;

  private record Kept(long address, long bytes, long since) {}

  RecentMemory(HostMemory source) {
    this.source = source;
  }

  @Override
  public long allocate(long bytes) {
    return bytes < SMALLEST ? source.allocate(bytes) : allocateLarge(bytes);
  }

  private synchronized long allocateLarge(long bytes) {
    for (Iterator<Kept> each = kept.iterator(); each.hasNext(); ) {
      Kept block = each.next();
      if (block.bytes() >= bytes && block.bytes() <= bytes + bytes / 8) {
        each.remove();
        return block.address();
      }
    }
    long freed = 0;
    while (freed < bytes && !kept.isEmpty()) {
      freed += dropOldest();
    }
    long address = source.allocate(bytes);
    sizes.put(address, bytes);
    return address;
  }

  @Override
  public synchronized void free(long address) {
    Long bytes = sizes.get(address);
    if (bytes == null) {
      source.free(address);
      return;
    }
    kept.addFirst(new Kept(address, bytes, System.nanoTime()));
    sweepLater();
  }

  private void sweepLater() {
    if (!sweeping && !kept.isEmpty()) {
      sweeping = true;
      CompletableFuture.delayedExecutor(KEEP_NANOS, TimeUnit.NANOSECONDS, Runnable::run)
          .execute(this::sweep);
    }
  }

  private synchronized void sweep() {
    sweeping = false;
    while (!kept.isEmpty() && System.nanoTime() - kept.getLast().since() >= KEEP_NANOS) {
      dropOldest();
    }
    sweepLater();
  }

  private long dropOldest() {
    Kept oldest = kept.removeLast();
    sizes.remove(oldest.address());
    source.free(oldest.address());
    return oldest.bytes();
  }
}
