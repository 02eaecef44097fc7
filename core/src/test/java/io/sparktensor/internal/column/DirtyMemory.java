package io.sparktensor.internal.column;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.memory.HostMemory;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.internal.tensor.Cast;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.arrow.memory.util.MemoryUtil;

/** Native memory that starts out as garbage, and knows what has not been freed. */
public final class DirtyMemory implements HostMemory {
  private final Set<Long> live = ConcurrentHashMap.newKeySet();
  private final AtomicInteger allocations = new AtomicInteger();

  public static TaskEnvironment host(long maxBytes) {
    return TaskEnvironment.alone("test", maxBytes);
  }

  @Override
  public long allocate(long bytes) {
    long address = PageableMemory.INSTANCE.allocate(bytes);
    Cast.scalar(0xA5, DType.UINT8)
        .repeatInto(MemoryUtil.directBuffer(address, (int) bytes), 0, (int) bytes);
    live.add(address);
    allocations.incrementAndGet();
    return address;
  }

  @Override
  public void free(long address) {
    assertThat(live.remove(address)).isTrue();
    PageableMemory.INSTANCE.free(address);
  }

  public int allocations() {
    return allocations.get();
  }

  public void assertNothingIsLeft() {
    assertThat(live).isEmpty();
    assertThat(BufferPool.totalBytes()).isZero();
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().startsWith("spark-tensor"));
  }
}
