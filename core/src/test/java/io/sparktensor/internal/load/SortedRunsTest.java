package io.sparktensor.internal.load;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.BlockPartitioner;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.BucketFiles;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.RunMerger;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.memory.PageableMemory;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.arrow.memory.RootAllocator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Rows that are sorted in runs, carried in files and merged, as a shuffled snapshot's are. */
class SortedRunsTest {
  private final BlockSchema schema = new BlockSchema(FakeCluster.CODEC, List.of(MetadataColumn.ID));

  @TempDir Path folder;

  private RowsToBlocks partition(int index, int rows) {
    List<Long> keys =
        LongStream.range(0, rows).map(row -> (long) index * rows + row).boxed().toList();
    return FakeCluster.blocks(keys, index, schema, new LoadOptions());
  }

  private long[] send(int index, int rows, Exchange exchange) {
    return BucketFiles.write(
        new BlockPartitioner(partition(index, rows), exchange, schema, null, true),
        exchange.buckets(),
        bucket -> folder.resolve(index + "-" + bucket));
  }

  private static long keyOf(Block block, int row) {
    return block.column(0).data().getLong(row * Long.BYTES);
  }

  @ParameterizedTest
  @CsvSource({"1, 1, 1", "3, 2, 16", "5, 40, 3", "1, 35000, 1", "3, 12000, 2"})
  void aMergeGivesTheOrderOfASpool(int partitions, int rows, int buckets) {
    Exchange exchange = new Exchange(7, buckets, buckets);
    List<long[]> sizes =
        IntStream.range(0, partitions).mapToObj(i -> send(i, rows, exchange)).toList();
    List<Long> merged = new ArrayList<>();
    for (int bucket = 0; bucket < buckets; bucket++) {
      try (BucketFiles files = new BucketFiles(schema, null)) {
        for (int i = partitions - 1; i >= 0; i--) {
          if (sizes.get(i)[bucket] > 0) {
            files.add(folder.resolve(i + "-" + bucket), sizes.get(i)[bucket]);
          }
        }
        merged.addAll(merge(files.blocks(), exchange));
      }
    }
    try (Spool spool = new Spool(() -> folder.resolve(UUID.randomUUID().toString()), schema)) {
      IntStream.range(0, partitions).forEach(i -> spool.addAll(partition(i, rows)));
      spool.seal(exchange, null, null, false);
      RowSelection sorted = new RowSelection(0, partitions * rows);
      spool.select(LongStream.range(0, spool.rows()).toArray(), partitions * rows, sorted);
      assertThat(merged)
          .isEqualTo(
              IntStream.range(0, sorted.size())
                  .mapToObj(i -> keyOf((Block) sorted.chunk(i), sorted.row(i)))
                  .toList());
      // A spool joins blocks, so there a block has many runs.
      assertThat(merge(spool.blocks(), exchange)).isEqualTo(merged);
    }
  }

  /** Returns the keys, and checks that each block ends with the row that fills it. */
  private List<Long> merge(List<Block> blocks, Exchange exchange) {
    int limit = 5000;
    RunMerger merger = new RunMerger(blocks, exchange, schema, null);
    BlockBuilder builder = new BlockBuilder(schema.withoutMetadata(), null);
    List<Long> keys = new ArrayList<>();
    for (boolean more = true; more; ) {
      more = merger.read(builder, 1024, limit);
      if (builder.rows() > 0 && (builder.bytes() >= limit || !more)) {
        Block block = builder.finish();
        assertThat(block.bytes(0, block.rows() - 1)).isLessThan(limit);
        assertThat(IntStream.range(0, block.rows()))
            .allMatch(
                row ->
                    block.column(1).bytesOf(row).length == FakeCluster.lengthOf(keyOf(block, row)));
        IntStream.range(0, block.rows()).forEach(row -> keys.add(keyOf(block, row)));
      }
    }
    return keys;
  }

  /** Rows that were never sorted are runs of about two, as a very wide shuffle's are. */
  @Test
  void aMergeOfVeryManyRunsDoesNotCopyThemAll() {
    int rows = 30_000;
    List<Block> blocks =
        Stream.generate(FakeCluster.blocksOfLength(900, rows, schema)::next)
            .takeWhile(Objects::nonNull)
            .toList();
    List<Long> keys = new ArrayList<>();
    try (RootAllocator limited = new RootAllocator(8 << 20);
        BufferPool pool = new BufferPool(limited, PageableMemory.INSTANCE)) {
      RunMerger merger = new RunMerger(blocks, new Exchange(7, 1, 1), schema, pool);
      BlockBuilder builder = new BlockBuilder(schema.withoutMetadata(), null);
      for (boolean more = true; more; ) {
        more = merger.read(builder, 1024, 1 << 20);
        Block block = builder.finish();
        IntStream.range(0, block.rows()).forEach(row -> keys.add(keyOf(block, row)));
      }
    }
    assertThat(keys.stream().sorted().toList())
        .isEqualTo(LongStream.range(0, rows).boxed().toList());
  }

  @Test
  void aFileThatIsLargerThanAMappingIsReadWhole() throws IOException {
    long size = send(0, 100, new Exchange(1, 1, 1))[0];
    Path file = folder.resolve("0-0");
    byte[] one = Files.readAllBytes(file);
    byte[] five = new byte[5 * one.length];
    IntStream.range(0, 5).forEach(i -> System.arraycopy(one, 0, five, i * one.length, one.length));
    Files.write(file, five);
    for (long spare : new long[] {0, 3, size / 2}) {
      try (BucketFiles files = new BucketFiles(schema, null, 2 * size + spare)) {
        files.add(file, 5 * size);
        assertThat(files.blocks()).hasSize(5).allMatch(block -> block.rows() == 100);
      }
    }
  }

  @Test
  void aDamagedOrMissingFileIsRefused() throws IOException {
    long size = send(0, 100, new Exchange(1, 1, 1))[0];
    Path file = folder.resolve("0-0");
    byte[] whole = Files.readAllBytes(file);
    try (BucketFiles files = new BucketFiles(schema, null)) {
      for (int at : new int[] {0, 3, 4, 8, whole.length - 1}) {
        byte[] damaged = whole.clone();
        damaged[at] ^= 1;
        Files.write(file, damaged);
        assertRefused(() -> files.add(file, size), "0-0", "what was written");
      }
      Files.write(file, new byte[0]);
      assertRefused(() -> files.add(file, size), "0-0", "what was written");
      assertRefused(() -> files.add(folder.resolve("gone"), size), "gone", "Check the disk");
    }
    folder = folder.resolve("gone");
    assertRefused(() -> send(0, 1, new Exchange(1, 1, 1)), "gone", "spark.local.dir");
  }
}
