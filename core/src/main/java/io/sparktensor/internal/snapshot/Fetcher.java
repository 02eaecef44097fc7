package io.sparktensor.internal.snapshot;

import io.sparktensor.internal.column.Threads;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.UnaryOperator;

/** Maps the blocks of one pass on threads of its own, and at its end unmaps what is left. */
final class Fetcher implements AutoCloseable {
  private static final int THREADS = 8;

  private final Threads threads = new Threads("fetch", THREADS, UnaryOperator.identity());
  private final Set<Opened.Mapped> mapped = ConcurrentHashMap.newKeySet();

  CompletableFuture<Opened.Mapped> map(Opened data, int index) {
    return CompletableFuture.supplyAsync(
        () -> {
          Opened.Mapped block = data.map(index);
          mapped.add(block);
          return block;
        },
        threads.pool());
  }

  void unmap(Opened.Mapped block) {
    if (mapped.remove(block)) {
      block.close();
    }
  }

  @Override
  public void close() {
    threads.close();
    List.copyOf(mapped).forEach(this::unmap);
  }
}
