package io.sparktensor.internal.dataset;

import io.sparktensor.internal.column.TaskThreads;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.UnaryOperator;

/** Fetches and maps an epoch's blocks on its own threads. Closing it unmaps those left. */
final class BlockFetcher implements AutoCloseable {
  private static final int THREADS = 8;

  private final TaskThreads threads = new TaskThreads("fetch", THREADS, UnaryOperator.identity());
  private final Set<BlockStore.Mapped> mapped = ConcurrentHashMap.newKeySet();

  CompletableFuture<BlockStore.Mapped> map(OpenedDataset dataset, int index) {
    return CompletableFuture.supplyAsync(
        () -> {
          BlockStore.Mapped block = dataset.map(index);
          mapped.add(block);
          return block;
        },
        threads.pool());
  }

  void unmap(BlockStore.Mapped block) {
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
