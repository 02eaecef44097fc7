package io.sparktensor.internal.dataset;

import io.sparktensor.internal.column.TaskThreads;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.UnaryOperator;

/** Fetches and maps an epoch's blocks on its own threads. Closing it unmaps those left. */
final class BlockFetcher implements AutoCloseable {
  private static final int THREADS = 8;

  private final TaskThreads threads = new TaskThreads("fetch", THREADS, UnaryOperator.identity());
  private final Set<BlockStore.Mapped> mapped = ConcurrentHashMap.newKeySet();
  private final Map<Map.Entry<OpenedDataset, Integer>, CompletableFuture<BlockStore.Mapped>>
      shared = new HashMap<>();

  CompletableFuture<BlockStore.Mapped> map(OpenedDataset dataset, int index) {
    return CompletableFuture.supplyAsync(
        () -> {
          BlockStore.Mapped block = dataset.map(index);
          mapped.add(block);
          return block;
        },
        threads.pool());
  }

  /** Returns the one mapping of a block that lasts until this is closed. One thread may call it. */
  CompletableFuture<BlockStore.Mapped> shared(OpenedDataset dataset, int index) {
    return shared.computeIfAbsent(Map.entry(dataset, index), unused -> map(dataset, index));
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
