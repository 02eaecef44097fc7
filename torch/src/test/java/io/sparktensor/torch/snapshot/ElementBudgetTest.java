package io.sparktensor.torch.snapshot;

import static io.sparktensor.testing.Epochs.flat;
import static io.sparktensor.testing.Epochs.ids;
import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.LoaderState;
import io.sparktensor.Padding;
import io.sparktensor.Recipe;
import io.sparktensor.Snapshot;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

/** Batches datasets by an element budget. Python's tests read the same stored orders. */
class ElementBudgetTest extends LocalSuite {
  private static final Path GOLDEN = TestFiles.ROOT.resolve("integration-tests/src/test/budgets");
  private static final ObjectMapper JSON = new ObjectMapper();

  private SnapshotLoader loader(String source) {
    Snapshot data = open(GOLDEN.resolve("rows.parquet"));
    List<Snapshot> parts = data.split(new double[] {0.9, 0.1}, 1);
    Recipe small = Recipe.of(parts.get(1));
    SnapshotLoader loader =
        switch (source) {
          case "all" -> SnapshotLoader.of(data);
          case "split" -> SnapshotLoader.of(parts.get(0));
          case "mix" ->
              SnapshotLoader.of(
                  Recipe.mix(List.of(Recipe.weighted(parts.get(0), "weight"), small), 2, 1)
                      .until(100));
          default ->
              SnapshotLoader.of(
                  Recipe.mix(List.of(Recipe.of(parts.get(0)), small), 3, 1).untilAll());
        };
    return loader.elementBudget("tokens", 48).pad("tokens", Padding.with(-1));
  }

  private static SnapshotLoader with(SnapshotLoader loader, String option, JsonNode value) {
    return switch (option) {
      case "shuffle_seed" -> loader.shuffle(value.asLong());
      case "window_bytes" -> loader.windowBytes(value.asLong());
      case "span_blocks" -> loader.spanBlocks(value.asInt());
      case "lanes" -> loader.lanes(value.asInt());
      case "batch_size" -> loader.batchSize(value.asInt());
      case "drop_last" -> loader.dropLast(true);
      case "drop_uneven" -> loader.dropUneven();
      case "fill_uneven" -> loader.fillUneven(value.asText());
      case "element_budget" ->
          loader.elementBudget(
              "TOKENS", value.get(1).asInt(), JSON.convertValue(value.get(2), int[].class));
      default -> throw new AssertionError(option);
    };
  }

  /** Returns each step's ids by rank, without filler, and adds the states after each step. */
  private static JsonNode run(
      SnapshotLoader loader, int ranks, int epoch, boolean fills, List<String> states) {
    List<List<List<Integer>>> steps = new ArrayList<>();
    for (int rank = 0; rank < ranks; rank++) {
      states.clear();
      try (TorchData data = loader.rank(rank, ranks, 1).open()) {
        TorchBatches batches = data.epoch(epoch);
        while (batches.hasNext()) {
          try (TorchBatch batch = batches.next()) {
            long[] ids = batch.get("id").toLongArray();
            boolean[] real = fills ? batch.get("real").toBooleanArray() : new boolean[0];
            assertThat(batch.get("tokens").size()).isLessThanOrEqualTo(48);
            if (rank == 0) {
              steps.add(new ArrayList<>());
            }
            steps
                .get(states.size())
                .add(
                    IntStream.range(0, ids.length)
                        .filter(i -> !fills || real[i])
                        .mapToObj(i -> (int) ids[i])
                        .toList());
          }
          states.add(data.state().toString());
        }
      }
    }
    return JSON.valueToTree(steps);
  }

  @Test
  void storedStatesKeepTheirBatches() throws IOException {
    for (String line : Files.readAllLines(GOLDEN.resolve("orders.jsonl"))) {
      JsonNode stored = JSON.readTree(line);
      JsonNode options = stored.get("options");
      JsonNode state = stored.get("state");
      SnapshotLoader loader = loader(stored.get("source").asText());
      for (String name : (Iterable<String>) options::fieldNames) {
        loader = with(loader, name, options.get(name));
      }
      int epoch = state.get("epoch").asInt();
      int step = state.get("step").asInt();
      int ranks = stored.get("ranks").asInt();
      boolean fills = options.has("fill_uneven");
      List<String> states = new ArrayList<>();
      JsonNode steps = run(loader, ranks, epoch, fills, states);
      assertThat(steps).as(line).isEqualTo(stored.get("steps"));
      JsonNode own = ((ObjectNode) JSON.readTree(states.get(step - 1))).without("revisions");
      assertThat(own.toString()).isEqualTo(state.toString());

      SnapshotLoader last = loader.resume(LoaderState.parse(states.get(states.size() - 2)));
      assertThat(run(last, ranks, epoch, fills, states))
          .containsExactly(steps.get(steps.size() - 1));
      SnapshotLoader resumed = loader.resume(LoaderState.parse(state.toString()));
      assertThat(run(resumed, stored.get("later ranks").asInt(), epoch, fills, states))
          .as(line)
          .isEqualTo(stored.get("later steps"));
    }
  }

  @Test
  void theStepsAreThoseOfTheEpoch() {
    for (String source : List.of("all", "mix")) {
      List<Long> counts = new ArrayList<>();
      try (TorchData data = loader(source).shuffle(1).windowBytes(5000).open()) {
        for (int epoch = 0; epoch < 4; epoch++) {
          assertThat(ids(data.epoch(epoch))).hasSize((int) data.steps());
          counts.add(data.steps());
        }
      }
      assertThat(counts.stream().distinct().count() == 1).isEqualTo(source.equals("all"));
    }
  }

  @Test
  void aFixedShapeHasBatchesOfOneSize() {
    Snapshot data = open(TestFiles.SNAPSHOTS.resolve("1/types")).select("id", "int32");
    try (TorchData epochs = SnapshotLoader.of(data).elementBudget("int32", 5).open()) {
      List<List<Long>> batches = ids(epochs.epoch(0));
      assertThat(batches.subList(0, batches.size() - 1))
          .isNotEmpty()
          .allMatch(batch -> batch.size() == 2);
      assertThat(flat(batches)).isEqualTo(LongStream.range(0, data.rows()).boxed().toList());
    }
  }

  @Test
  void aPoolMayHoldMorePassesOverASmallSourceThanAProcessHasMappings() {
    Recipe passes = Recipe.of(open(TestFiles.IDS)).until(101 * 6000);
    try (TorchData epochs = SnapshotLoader.of(passes).elementBudget("id", 101 * 600).open()) {
      assertThat(ids(epochs.epoch(0)).stream().map(List::size)).hasSize(10).containsOnly(101 * 600);
    }
  }

  @Test
  void whatCannotBeBatchedOrResumedIsRefused() {
    SnapshotLoader loader = loader("all");
    assertRefused(() -> loader.elementBudget("tokens", 9).open(), "over the budget of 9");
    assertRefused(() -> loader.elementBudget("tokenz", 9).open(), "tokenz");
    try (TorchData data = loader.open()) {
      LoaderState state = data.state();
      assertRefused(() -> loader.batchSize(3).resume(state).open(), "batch_size was none");
      SnapshotLoader plain = SnapshotLoader.of(open(GOLDEN.resolve("rows.parquet"))).shuffle(0);
      assertRefused(() -> plain.resume(state).open(), "element_budget was 48 of tokens");
    }
  }
}
