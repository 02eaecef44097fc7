package io.sparktensor.internal.load;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.Spool;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.PrimitiveIterator;
import java.util.Random;
import java.util.UUID;
import java.util.stream.LongStream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A spool that is not shuffled gives its rows by their ids, in whatever runs they came. */
class IdOrderTest {
  private final BlockSchema schema = new BlockSchema(FakeCluster.CODEC, List.of(MetadataColumn.ID));

  @TempDir Path folder;

  /** The last case has too many runs to merge. */
  @ParameterizedTest
  @CsvSource({"0, 1", "1, 1", "16384, 16384", "16384, 4096", "20000, 100", "5000, 1", "140000, 1"})
  void runsOfAnyLengthGiveTheOrderOfTheIds(int rows, int run) {
    List<Long> starts = new ArrayList<>();
    LongStream.range(0, rows / run).forEach(each -> starts.add(each * run));
    Collections.shuffle(starts, new Random(1));
    PrimitiveIterator.OfLong ids =
        starts.stream().flatMapToLong(start -> LongStream.range(start, start + run)).iterator();
    RowsToBlocks blocks =
        FakeCluster.blocks(Collections.nCopies(rows, 0L), 0, schema, new LoadOptions());

    try (Spool spool =
        new Spool(() -> folder.resolve(UUID.randomUUID().toString()), schema, 256 << 10)) {
      for (Block block = blocks.next(); block != null; block = blocks.next()) {
        for (int row = 0; row < block.rows(); row++) {
          block.metadataBuffer(MetadataColumn.ID).putLong(row * Long.BYTES, ids.nextLong());
        }
        spool.add(block);
      }
      spool.seal(new Exchange(7, 1), null, null, true);

      assertThat(
              LongStream.range(0, rows)
                  .map(at -> spool.metadataAt(MetadataColumn.ID, at))
                  .toArray())
          .isEqualTo(LongStream.range(0, rows).toArray());
      assertThat(spool.orderFile() == null).isEqualTo(starts.size() <= 1);
    }
  }
}
