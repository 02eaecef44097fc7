package io.sparktensor.internal.memory;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;

class RecentMemoryTest {
  private static final long MIB = 1 << 20;

  private final Set<Long> live = ConcurrentHashMap.newKeySet();
  private final RecentMemory memory =
      new RecentMemory(
          new HostMemory() {
            private long next;

            @Override
            public long allocate(long bytes) {
              live.add(++next);
              return next;
            }

            @Override
            public void free(long address) {
              assertThat(live.remove(address)).isTrue();
            }
          });

  @Test
  void aKeptBlockMakesWayForALargerOneAndIsFreedInTheEnd() {
    memory.free(memory.allocate(100));
    assertThat(live).isEmpty();
    memory.free(memory.allocate(MIB));
    long large = memory.allocate(4 * MIB);
    assertThat(live).containsExactly(large);
    memory.free(large);
    long first = memory.allocate(4 * MIB - 100);
    assertThat(first).isEqualTo(large);
    long second = memory.allocate(4 * MIB);
    assertThat(live).containsExactlyInAnyOrder(first, second);
    memory.free(first);
    memory.free(second);
    while (!live.isEmpty() && !Thread.currentThread().isInterrupted()) {
      LockSupport.parkNanos(50_000_000);
    }
    assertThat(live).isEmpty();
  }
}
