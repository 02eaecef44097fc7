package io.sparktensor.torch.snapshot;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.LoaderState;
import io.sparktensor.Recipe;
import io.sparktensor.Snapshot;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * Holds loaders to the stored orders and states, which Python's tests read too. They never change.
 * Add those of a new version with {@code -Dtest=GoldenOrdersTest -Dstates.add=VERSION}.
 */
class GoldenOrdersTest extends LocalSuite {
  /**
   * Each is the seed or -1, lanes, window bytes, workers, batch size, epoch, steps taken, span, and
   * 1 for a recipe.
   */
  private static final int[][] RUNS = {
    {-1, 3, 1000, 2, 7, 1, 2, 640, 0},
    {1, 1, 1 << 30, 1, 25, 0, 1, 640, 0},
    {1, 1, 2000, 4, 5, 3, 2, 640, 0},
    {2, 2, 1500, 4, 3, 0, 5, 4, 0},
    {3, 5, 900, 3, 4, 2, 1, 2, 0},
    {3, 2, 900, 3, 4, 2, 1, 1, 0},
    {4, 3, 4000, 2, 50, 2, 3, 9, 1}
  };

  private static SnapshotLoader loader(Snapshot data, int[] run) {
    List<Recipe> sources =
        List.of(Recipe.of(data), Recipe.weighted(data, "id"), Recipe.balanced(data, "id"));
    SnapshotLoader loader =
        run.length > 8 && run[8] == 1
            ? SnapshotLoader.of(Recipe.mix(sources, 1, 3, 0.7).untilAll())
            : SnapshotLoader.of(data);
    loader =
        (run.length > 7 ? loader.spanBlocks(run[7]) : loader).lanes(run[1]).windowBytes(run[2]);
    return (run[0] < 0 ? loader : loader.shuffle(run[0])).batchSize(run[4]);
  }

  /** Returns a line with a run, its state, and each rank's batches after that. */
  private static String order(SnapshotLoader loader, int[] run) {
    List<List<String>> ranks = new ArrayList<>();
    String state = "";
    for (int rank = 0; rank < run[3]; rank++) {
      try (TorchData epochs = loader.rank(rank, run[3], 1).open()) {
        TorchBatches batches = epochs.epoch(run[5]);
        IntStream.range(0, run[6]).forEach(step -> batches.next().close());
        state = epochs.state().toString();
        List<String> own = new ArrayList<>();
        batches.forEach(batch -> own.add(Arrays.toString(batch.get("id").toLongArray())));
        ranks.add(own);
      }
    }
    return "{\"run\": %s, \"state\": %s, \"left\": %s}"
        .formatted(Arrays.toString(run), state, ranks);
  }

  @Test
  void everyStoredStateKeepsItsOrder() throws IOException {
    Snapshot data = Snapshot.open(TestFiles.SNAPSHOTS.resolve("1/ids"));
    List<String> fresh = Stream.of(RUNS).map(run -> order(loader(data, run), run)).toList();
    if (System.getProperty("states.add") != null) {
      Files.write(
          TestFiles.SNAPSHOTS.resolve("1/orders-" + System.getProperty("states.add") + ".jsonl"),
          fresh);
    }
    // The key is optional, and these states lack it. Those in splits.jsonl have it.
    assertThat(
            fresh.stream().map(line -> line.replaceFirst(",\"revisions\":\\[\"[^\"]+\"[^]]*]", "")))
        .isEqualTo(Files.readAllLines(TestFiles.SNAPSHOTS.resolve("1/orders-4.jsonl")));
    ObjectMapper json = new ObjectMapper();
    for (File file :
        TestFiles.SNAPSHOTS
            .resolve("1")
            .toFile()
            .listFiles((in, name) -> name.startsWith("orders"))) {
      for (String line : Files.readAllLines(file.toPath())) {
        int[] run = json.convertValue(json.readTree(line).get("run"), int[].class);
        ObjectNode start =
            ((ObjectNode) json.readTree(line).get("state")).put("step", 0).put("rows", 0);
        assertThat(order(loader(data, run).resume(LoaderState.parse(start.toString())), run))
            .isEqualTo(line);
      }
    }
  }
}
