package io.sparktensor.internal.memory;

import static java.util.Objects.requireNonNull;

import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Keeps the memory that one epoch frees for the next, which asks for the same sizes. Pinning fresh
 * memory, or faulting it in, takes longer than a small epoch does.
 */
public final class RetainedMemory implements HostMemory, AutoCloseable {
  private final HostMemory source;
  private final Map<Long, Long> sizes = new HashMap<>();
  private final Set<Long> kept = new HashSet<>();
  private boolean closed;

  public RetainedMemory(HostMemory source) {
    this.source = source;
  }

  @Override
  public synchronized long allocate(long bytes) {
    for (Long address : kept) {
      if (size(address) == bytes) {
        kept.remove(address);
        BufferPool.count(-bytes);
        return address;
      }
    }
    // Free as much as is allocated, so that sizes which never come again do not pile up.
    long freed = 0;
    while (freed < bytes && !kept.isEmpty()) {
      freed += drop(Collections.min(kept, Comparator.comparingLong(this::size)));
    }
    long address = source.allocate(bytes);
    sizes.put(address, bytes);
    return address;
  }

  @Override
  public synchronized void free(long address) {
    kept.add(address);
    BufferPool.count(size(address));
    if (closed) {
      drop(address);
    }
  }

  @Override
  public synchronized void close() {
    closed = true;
    List.copyOf(kept).forEach(this::drop);
  }

  private long size(long address) {
    return requireNonNull(sizes.get(address));
  }

  private long drop(long address) {
    long bytes = size(address);
    kept.remove(address);
    sizes.remove(address);
    BufferPool.count(-bytes);
    source.free(address);
    return bytes;
  }
}
