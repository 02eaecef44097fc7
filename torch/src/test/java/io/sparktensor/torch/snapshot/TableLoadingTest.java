package io.sparktensor.torch.snapshot;

import static io.sparktensor.testing.Epochs.flat;
import static io.sparktensor.testing.Epochs.ids;
import static io.sparktensor.testing.Epochs.steps;
import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Snapshot;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.TableStates;
import io.sparktensor.testing.WrittenTables;
import io.sparktensor.torch.TorchData;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Loads tables in place. */
class TableLoadingTest extends LocalSuite {
  private Snapshot open(String name) {
    return open(WrittenTables.foreign(name));
  }

  @Test
  void statesGoBetweenTheLanguages() throws Exception {
    List<Path> all =
        new ArrayList<>(WrittenTables.READABLE.stream().map(WrittenTables::foreign).toList());
    all.add(WrittenTables.foreign("checked.parquet"));
    TableStates.assertShared(scratch, all);
  }

  @Test
  void theSameFilesHaveOneStateHoweverTheyAreNamed() throws IOException {
    Path first =
        WrittenTables.copy(
            WrittenTables.small("1"), scratch.resolve("train-00000-of-00002.parquet"));
    Path second =
        WrittenTables.copy(
            WrittenTables.small("2"), scratch.resolve("train-00001-of-00002.parquet"));
    assertThat(state(Snapshot.open(List.of(second, first))))
        .isEqualTo(state(open(scratch)))
        .isEqualTo(state(open(scratch.resolve("*.parquet"))));
  }

  private String state(Snapshot data) {
    try (TorchData rows = SnapshotLoader.of(data.withCache(cache, 1 << 25)).open()) {
      return rows.state().toString();
    }
  }

  @Test
  void anEmptyTableHasNoSteps() {
    Snapshot empty = open("types/n=0/empty.parquet");
    assertThat(steps(SnapshotLoader.of(empty), 1, 2)).isEmpty();
  }

  @Test
  void textCountsAtItsDecodedSize() {
    Snapshot repeated = Snapshot.open(WrittenTables.small("text")).withCache(cache, 1 << 20);
    assertRefused(() -> SnapshotLoader.of(repeated).open().close(), "withCache");
    Snapshot sparse = Snapshot.open(WrittenTables.small("sparse")).withCache(cache, 20_000);
    SnapshotLoader.of(sparse).open().close();
  }

  @Test
  void aWindowCountsTextAtItsDecodedSize() {
    Snapshot table =
        Snapshot.open(WrittenTables.small("documents")).select("id").withCache(cache, 1 << 24);
    SnapshotLoader loader = SnapshotLoader.of(table).shuffle(1).spanBlocks(1).windowBytes(400_000);
    try (TorchData data = loader.open()) {
      assertThat(data.state().toString()).contains("\"text_scale\":\"64\"");
      assertThat(ids(data.epoch(0)).get(0).stream().map(id -> id / 200).distinct())
          .hasSizeLessThan(5);
    }
  }

  @Test
  void theCacheKeepsItsLimitWhenTextOutgrowsItsSample() throws IOException {
    Snapshot data = open("text.parquet");
    assertThat(flat(steps(SnapshotLoader.of(data.withCache(cache, 120_000)), 1, 7))).hasSize(60);
    assertThat(cachedBlocks().stream().mapToLong(file -> file.toFile().length()).sum())
        .isBetween(50_000L, 120_000L);
    assertRefused(
        () -> all(data.select("text").withCache(cache, 40_000)), "40000 bytes", "withCache");
  }
}
