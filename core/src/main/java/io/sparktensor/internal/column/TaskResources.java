package io.sparktensor.internal.column;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.memory.HostMemory;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;

/** The one owner of a task's threads and native memory. Closing it frees them all. */
public final class TaskResources implements AutoCloseable {
  private final TaskEnvironment environment;
  private final TaskThreads threads;
  private final BufferAllocator allocator;

  private final BufferPool pool;
  private final Set<BatchArena> open = ConcurrentHashMap.newKeySet();
  private final AtomicBoolean closed = new AtomicBoolean();

  /** Blocks are read, and batches gathered, into {@code staging}. */
  public TaskResources(TaskEnvironment environment, int threadCount, HostMemory staging) {
    this.environment = environment;
    this.threads = new TaskThreads(environment.name(), threadCount, environment.context());
    this.allocator =
        new RootAllocator()
            .newChildAllocator("spark-tensor-" + environment.name(), 0, environment.maxBytes());

    this.pool = new BufferPool(allocator, staging);
  }

  /** Gathering is bound by memory bandwidth, which eight threads use up. It waits for disks too. */
  public static int defaultThreads(TaskEnvironment environment) {
    return Math.min(8, Math.max(2, environment.cores().getAsInt()));
  }

  public TaskEnvironment environment() {
    return environment;
  }

  public TaskThreads threads() {
    return threads;
  }

  public BufferPool pool() {
    return pool;
  }

  /** Opens the arena of one batch, or of a group of batches. */
  public BatchArena openArena() {
    BatchArena arena = new BatchArena(this);
    open.add(arena);
    return arena;
  }

  /** Frees all memory but that of some batches. No thread may be working any more. */
  public void keepOnly(Set<BatchArena> arenas) {
    Failures.closeAll(open.stream().filter(arena -> !arenas.contains(arena)).toList());

    pool.trim();
  }

  /**
   * Stops the threads and checks for leaks. Memory still in use stays valid until {@link #close}.
   */
  public void finish() {
    threads.close();
    checkNoLeak(pool.drain());
  }

  BufferAllocator allocator() {
    return allocator;
  }

  void forget(BatchArena arena) {
    open.remove(arena);
  }

  @Override
  public void close() {
    if (closed.compareAndSet(false, true)) {
      Failures.closeAll(
          List.of(threads, () -> Failures.closeAll(List.copyOf(open)), pool, this::closeAllocator));
    }
  }

  private void checkNoLeak(long lent) {
    if (allocator.getAllocatedMemory() > lent) {
      throw new TensorException(
          "A function left %d bytes of Arrow memory open. Close the vectors that you make with batch.allocator() or transfer from batch.toArrow()."
              .formatted(allocator.getAllocatedMemory() - lent));
    }
  }

  private void closeAllocator() {
    checkNoLeak(0);
    allocator.close();
    allocator.getRoot().close();
  }
}
