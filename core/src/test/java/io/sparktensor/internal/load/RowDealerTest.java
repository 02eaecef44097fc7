package io.sparktensor.internal.load;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.RowDealer;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.TaskThreads;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.memory.PageableMemory;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.apache.arrow.memory.RootAllocator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RowDealerTest {
  private final LoadOptions options = new LoadOptions();
  @TempDir Path folder;

  private BlockSchema schema() {
    return new BlockSchema(FakeCluster.CODEC, options.metadataColumns(true));
  }

  private Spool spool() {
    return new Spool(() -> folder.resolve(UUID.randomUUID().toString()), schema(), 20_000);
  }

  private static List<Long> keys(long from, long to) {
    return LongStream.range(from, to).boxed().toList();
  }

  private RowDealer dealer(int workers, List<List<Long>> partitions) {
    return new RowDealer(
        new Exchange(options.seed, workers),
        IntStream.range(0, partitions.size())
            .mapToObj(i -> new RowDealer.IdRange(RowsToBlocks.firstId(i), partitions.get(i).size()))
            .toList());
  }

  private List<List<FakeCluster.Step>> epoch(List<Spool> spools) {
    spools.forEach(spool -> options.sealExchanged(spool, null));
    List<List<FakeCluster.Step>> steps = new ArrayList<>();
    for (SpoolShard shard : SpoolShard.together(spools, options, spool -> new StatsCounter(null))) {
      try (shard) {
        steps.add(FakeCluster.drain(shard.epoch(1, new StatsCounter(null))));
      }
    }
    return steps;
  }

  /** Even and odd ranks are dealt to apart, as on two executors. */
  @ParameterizedTest
  @CsvSource({"0,2,NONE", "5,5,FULL", "1001,4,NONE", "1003,7,FULL", "90000,3,FULL"})
  void workersGetTheBatchesAndStatesOfTheExchange(long rows, int workers, LoadOptions.Shuffle how)
      throws IOException {
    options.shuffle(how, rows);
    List<List<Long>> partitions =
        List.of(keys(0, rows / 3), List.of(), keys(rows / 3, rows / 2), keys(rows / 2, rows));
    RowDealer dealer = dealer(workers, partitions);
    List<Spool> spools = IntStream.range(0, workers).mapToObj(rank -> spool()).toList();
    try (TaskThreads threads = new TaskThreads("test", 3, UnaryOperator.identity())) {
      threads.parallel(
          2 * partitions.size(),
          part ->
              dealer.deal(
                  part / 2,
                  FakeCluster.blocks(partitions.get(part / 2), part / 2, schema(), options),
                  IntStream.range(0, workers)
                      .filter(rank -> rank % 2 == part % 2)
                      .boxed()
                      .collect(Collectors.toMap(rank -> rank, spools::get)),
                  null));
    }
    try (FakeCluster exchanged =
        new FakeCluster(partitions, workers, options, new Random(0), 1 << 20)) {
      assertThat(epoch(spools)).isEqualTo(exchanged.epoch(1));
    }
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void withFewerRowsThanWorkersTheFirstHaveThem() {
    List<Spool> spools = IntStream.range(0, 4).mapToObj(rank -> spool()).toList();
    dealer(4, List.of(keys(0, 2)))
        .deal(
            0,
            FakeCluster.blocks(keys(0, 2), 0, schema(), options),
            Map.of(0, spools.get(0), 1, spools.get(1), 2, spools.get(2), 3, spools.get(3)),
            null);
    spools.forEach(Spool::seal);
    assertThat(spools).extracting(Spool::rows).containsExactly(1L, 1L, 0L, 0L);
    spools.forEach(Spool::close);
  }

  @Test
  void aThreadsMemoryDoesNotGrowWithTheWorkers() {
    int workers = 64;
    int rows = 20 * workers;
    Map<Integer, Spool> spools =
        IntStream.range(0, workers)
            .boxed()
            .collect(Collectors.toMap(rank -> rank, rank -> spool()));
    try (RootAllocator limited = new RootAllocator(24 << 20);
        BufferPool pool = new BufferPool(limited, PageableMemory.INSTANCE)) {
      dealer(workers, List.of(keys(0, rows)))
          .deal(0, FakeCluster.blocksOfLength(4096, rows, schema()), spools, pool);
      spools.values().forEach(Spool::seal);
      assertThat(spools.values()).extracting(Spool::rows).containsOnly(20L);
    } finally {
      spools.values().forEach(Spool::close);
    }
  }

  @Test
  void aPartitionThatStartsOverIsDealtOnceAndOneThatChangedIsRefused() {
    RowDealer dealer = dealer(1, List.of(keys(0, 50)));
    PullIterator<Block> begun = FakeCluster.blocks(keys(0, 17), 0, schema(), options);
    PullIterator<Block> again = FakeCluster.blocks(keys(0, 50), 0, schema(), options);
    Spool spool = spool();
    dealer.deal(
        0,
        () -> {
          Block block = begun.next();
          return block == null ? again.next() : block;
        },
        Map.of(0, spool),
        null);
    assertThat(epoch(List.of(spool)).get(0).get(0).keys()).isEqualTo(keys(0, 50));
    for (long rows : new long[] {49, 51}) {
      PullIterator<Block> other = FakeCluster.blocks(keys(0, rows), 0, schema(), options);
      assertThatThrownBy(() -> dealer.deal(0, other, Map.of(), null))
          .hasMessageContainingAll("gave " + rows + " rows", "had 50");
    }
  }

  @Test
  void aSpoolThatIsClosedWhileAnotherThreadFillsItLeavesNoFile() {
    CompletableFuture<Boolean> begun = new CompletableFuture<>();
    Spool spool = spool();
    Block block = FakeCluster.blocks(keys(0, 7), 0, spool.schema(), options).next();
    CompletableFuture<Void> filling =
        CompletableFuture.runAsync(
            () -> {
              for (int added = 0; ; added++) {
                spool.add(block);
                if (added == 1000) {
                  begun.complete(true);
                }
              }
            });
    CompletableFuture.anyOf(begun, filling).join();
    spool.close();
    assertThatThrownBy(filling::join).hasRootCauseInstanceOf(CancellationException.class);
    assertThat(folder).isEmptyDirectory();
  }
}
