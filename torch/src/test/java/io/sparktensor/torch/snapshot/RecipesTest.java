package io.sparktensor.torch.snapshot;

import static io.sparktensor.testing.Epochs.flat;
import static io.sparktensor.testing.Epochs.ids;
import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.LoaderState;
import io.sparktensor.Recipe;
import io.sparktensor.Snapshot;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.testing.WrittenTables;
import io.sparktensor.torch.TorchData;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Mixes and samples. Python's tests hold the golden order to its rules. */
class RecipesTest extends LocalSuite {
  private static final Path GOLDEN = TestFiles.SNAPSHOTS.resolve("1");

  @Test
  void aStoredStateResumesInTheStoredOrder() throws IOException {
    JsonNode stored = new ObjectMapper().readTree(GOLDEN.resolve("recipe.json").toFile());
    Snapshot data = Snapshot.open(GOLDEN.resolve("ids"));
    List<Recipe> sources =
        List.of(Recipe.of(data), Recipe.weighted(data, "id"), Recipe.balanced(data, "id"));
    SnapshotLoader loader =
        SnapshotLoader.of(Recipe.mix(sources, 1, 5, 0.7).until(149))
            .batchSize(7)
            .shuffle(5)
            .resume(LoaderState.parse(stored.get("state").toString()));
    for (int rank = 0; rank < 3; rank++) {
      try (TorchData epochs = loader.rank(rank, 3, 1).open()) {
        List<long[]> left = new ArrayList<>();
        epochs.epoch(epochs.firstEpoch()).forEach(batch -> left.add(batch.get("id").toLongArray()));
        assertThat(new ObjectMapper().writeValueAsString(left))
            .isEqualTo(stored.get("left").get(rank).toString());
      }
    }
  }

  @Test
  void everyEpochUntilAllHasEveryRow() {
    List<Recipe> sources =
        List.of(
            Recipe.of(Snapshot.open(GOLDEN.resolve("ids"))),
            Recipe.of(open(WrittenTables.small("ids"))));
    for (int lanes : new int[] {1, 3}) {
      SnapshotLoader loader = SnapshotLoader.of(Recipe.mix(sources, 2, 1).untilAll());
      try (TorchData data = loader.shuffle(1).lanes(lanes).open()) {
        for (int epoch = 0; epoch < 4; epoch++) {
          assertThat(flat(ids(data.epoch(epoch))).stream().distinct()).hasSize(138);
        }
      }
    }
  }

  @Test
  void sourcesWhoseClassesDifferAreRefused() {
    List<Recipe> sources = new ArrayList<>();
    for (String[] names : new String[][] {{"cat", "dog"}, {"dog", "cat"}}) {
      Snapshot data = open(WrittenTables.small(names[0] + "_first"));
      assertThat(data.classes()).isEqualTo(Map.of("label", List.of(names)));
      sources.add(Recipe.of(data));
    }
    assertRefused(() -> Recipe.mix(sources), "\"label\"", "[dog, cat]", "[cat, dog]");
  }

  @Test
  void aMixOfMixesAndANegativeWeightAreRefused() {
    Snapshot data = Snapshot.open(TestFiles.IDS);
    Recipe mixed = Recipe.mix(List.of(Recipe.balanced(data, "id"), Recipe.of(data))).untilAll();
    assertRefused(() -> Recipe.mix(List.of(mixed)), "is a mix");
    assertRefused(() -> Recipe.mix(List.of(Recipe.of(data)), -1), "above 0");
  }
}
