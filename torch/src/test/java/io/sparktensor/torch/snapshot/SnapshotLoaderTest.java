package io.sparktensor.torch.snapshot;

import static io.sparktensor.testing.Epochs.flat;
import static io.sparktensor.testing.Epochs.ids;
import static io.sparktensor.testing.Epochs.steps;
import static io.sparktensor.testing.TestFiles.IDS;
import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.LoaderState;
import io.sparktensor.Snapshot;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Loads the golden snapshots. */
class SnapshotLoaderTest extends LocalSuite {
  private static final List<Long> ALL = LongStream.range(0, 101).boxed().toList();

  private static SnapshotLoader shuffled(Snapshot data) {
    return SnapshotLoader.of(data).shuffle(5).windowBytes(1200);
  }

  @Test
  void fourWorkersStopAndAnyNumberGoesOn() {
    SnapshotLoader loader = shuffled(Snapshot.open(IDS));
    List<List<Long>> whole = steps(loader, 4, 3);
    assertThat(flat(whole)).isEqualTo(ALL);
    LoaderState state;
    try (TorchData data = loader.rank(2, 4, 4).batchSize(3).open()) {
      TorchBatches batches = data.epoch(0);
      IntStream.range(0, 3).forEach(step -> batches.next().close());
      state = LoaderState.parse(data.state().toString());
    }
    List<List<Long>> left = whole.subList(3, whole.size());
    assertThat(steps(loader.resume(state), 3, 4)).isEqualTo(left);
    assertThat(steps(loader.resume(state), 1, 12)).isEqualTo(left);
    // 65 rows are left, so its last step takes rows from the one before.
    assertThat(flat(steps(loader.resume(state), 8, 2))).isEqualTo(flat(left));
    assertRefused(() -> loader.shuffle(6).resume(state).open(), "seed was 5 and is now 6");
    assertRefused(
        () -> shuffled(Snapshot.open(IDS.resolveSibling("types"))).resume(state).open(),
        "other data");
    assertRefused(() -> steps(loader, 2, 1), "2 workers", "fillUneven");
    assertThat(flat(steps(loader.dropUneven(), 2, 1))).hasSize(100);
    assertThat(flat(steps(loader.fillUneven("real"), 2, 1))).hasSize(102).containsAll(ALL);
  }

  @Test
  void aStateWithFewerRowsLeftThanWorkersResumes() {
    SnapshotLoader loader = SnapshotLoader.of(Snapshot.open(IDS));
    LoaderState state;
    try (TorchData data = loader.batchSize(100).open()) {
      data.epoch(0).next().close();
      state = data.state();
    }
    List<Long> last = steps(loader, 1, 97).get(1);
    assertThat(steps(loader.resume(state), 4, 8)).containsExactly(last);
  }

  @Test
  void theFirstBatchOfSortedRowsHasMostBlocks() {
    try (TorchData data = shuffled(Snapshot.open(IDS)).batchSize(16).open()) {
      assertThat(ids(data.epoch(0)).get(0).stream().map(id -> id / 10).distinct())
          .hasSizeGreaterThan(6);
    }
  }

  @Test
  void aFillReplacesANullInsideANestedList() {
    Snapshot data = Snapshot.open(IDS.resolveSibling("types"));
    try (TorchData filled = SnapshotLoader.of(data.select("nested")).fill("nested", -1).open();
        TorchBatch batch = filled.epoch(0).next()) {
      assertThat(batch.get("nested").toLongArray()).endsWith(3, 1, 2, -1);
    }
  }

  @Test
  void anotherFileSystemGoesThroughTheCacheAndCutRequestsAreRepeated() throws IOException {
    AtomicInteger requests = new AtomicInteger();
    String folder = IDS.toString();
    Snapshot data =
        Snapshot.open(
            "the store",
            file -> {
              byte[] whole = Files.readAllBytes(Path.of(folder, file));
              return switch (file.endsWith(".arrow") ? requests.incrementAndGet() : 0) {
                case 2 -> throw new IOException("refused");
                case 4 -> new ByteArrayInputStream(whole, 0, 100);
                default -> new ByteArrayInputStream(whole);
              };
            });
    assertRefused(() -> shuffled(data.withCache(cache, 1000)).open(), "1000 bytes", "withCache");
    assertRefused(() -> shuffled(data.withCache(cache, 5000)).open(), "spanBlocks", "shuffle seed");
    assertThat(steps(shuffled(data.withCache(cache, 5000)).spanBlocks(2), 1, 10))
        .isEqualTo(steps(shuffled(Snapshot.open(IDS)).spanBlocks(2), 1, 10));
    List<List<Long>> local = steps(shuffled(Snapshot.open(IDS)), 1, 10);
    assertThat(cachedBytes()).isBetween(1L, 5000L);
    Snapshot roomy = data.withCache(cache, 1 << 20);
    steps(shuffled(roomy), 1, 10);
    requests.set(100);
    assertThat(steps(shuffled(roomy), 1, 10)).isEqualTo(local);
    assertThat(requests).hasValue(100);
  }

  private long cachedBytes() throws IOException {
    try (Stream<Path> files = Files.walk(cache)) {
      return files.filter(Files::isRegularFile).mapToLong(file -> file.toFile().length()).sum();
    }
  }

  @Test
  void aDamagedBlockIsNamed() throws IOException {
    Path block = TestFiles.copyIds(scratch.resolve("ids"));
    SnapshotLoader loader = shuffled(Snapshot.open(scratch.resolve("ids")));
    assertThat(flat(steps(loader, 1, 50))).isEqualTo(ALL);
    String name = block.getFileName().toString();
    byte[] bytes = Files.readAllBytes(block);
    bytes[bytes.length / 2] ^= 1;
    Files.write(block, bytes);
    assertRefused(() -> steps(loader, 1, 50), name, "checksum");
    Files.write(block, new byte[10]);
    assertRefused(() -> steps(loader, 1, 50), name, "10 bytes");
    Files.delete(block);
    assertRefused(() -> steps(loader, 1, 50), name, "missing");
  }

  @Test
  @Timeout(60)
  void aBusyStoreIsWaitedForUntilTheLoaderIsClosed() throws InterruptedException {
    AtomicInteger requests = new AtomicInteger();
    CountDownLatch waiting = new CountDownLatch(1);
    String folder = IDS.toString();
    Snapshot.Reader busy =
        file -> {
          int request = file.endsWith(".arrow") ? requests.incrementAndGet() : 6;
          if (request > 6) {
            waiting.countDown();
          }
          if (request != 6) {
            throw new IOException("Server returned HTTP response code: 503");
          }
          return Files.newInputStream(Path.of(folder, file));
        };
    Snapshot data = Snapshot.open("the store", busy).withCache(cache, 1 << 25);
    assertThat(data.get(3).values("id", Long.class)).containsExactly(3L);
    try (TorchData rows = SnapshotLoader.of(data).open()) {
      var unused = rows.epoch(0);
      waiting.await();
    }
  }
}
