package io.sparktensor.internal.load;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.internal.dataset.State;
import io.sparktensor.internal.load.FakeCluster.Step;
import io.sparktensor.internal.load.LoadOptions.Shuffle;
import io.sparktensor.internal.tensor.View;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class OrderTest {
  private final LoadOptions options = new LoadOptions();
  private final List<Long> keys = LongStream.range(0, 12).boxed().toList();

  private List<Step> firstWorker(List<Long> rows, int workers) throws IOException {
    try (FakeCluster cluster = new FakeCluster(List.of(rows), workers, options, new Random(1))) {
      return cluster.epoch(1).get(0);
    }
  }

  /** Stored states replay these orders. If this fails, users would resume with other batches. */
  @Test
  void theOrdersAndTheStateOfVersion1ArePinned() throws IOException {
    options.batchSize = 4;
    options.seed = 42;
    List<String> lines = new ArrayList<>();
    for (Shuffle shuffle : Shuffle.values()) {
      options.shuffle = shuffle;
      options.bufferBytes = 700;
      List<Step> steps = firstWorker(LongStream.range(0, 60).boxed().toList(), 2);
      lines.add(steps.stream().map(Step::keys).toList() + " " + steps.get(0).state());
      options.key = "key";
      options.budget = new Budget("x", 64, List.of(5));
    }
    assertThat(lines)
        .isEqualTo(Files.readAllLines(Path.of("src/test/resources/golden-orders.txt")));
  }

  @Test
  void withNoShuffleAndNoKeyAWorkerKeepsTheInputsOrder() throws IOException {
    assertThat(firstWorker(keys, 1).get(0).keys()).isEqualTo(keys);
    assertThat(firstWorker(keys, 3).get(0).keys()).hasSize(4).isSorted();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 5, 255, 256, 257, 5000})
  void aPermutationHasEveryNumberOnce(int size) {
    assertThat(LongStream.range(0, size).map(new Permutation(size, 3)).sorted().toArray())
        .isEqualTo(LongStream.range(0, size).toArray());
  }

  @Test
  void allOrdersOfASmallShardAreAboutEquallyLikely() {
    Map<List<Long>, Long> counts =
        IntStream.range(0, 24_000)
            .mapToObj(seed -> LongStream.range(0, 4).map(new Permutation(4, seed)).boxed().toList())
            .collect(Collectors.groupingBy(order -> order, Collectors.counting()));
    assertThat(counts.values())
        .hasSize(24)
        .allSatisfy(count -> assertThat(count).isBetween(880L, 1120L));
  }

  @Test
  void aStateThatDoesNotFitIsRefused() throws IOException {
    options.batchSize = 4;
    options.resume = firstWorker(keys, 2).get(0).state();
    assertThatThrownBy(() -> firstWorker(keys, 3))
        .hasMessageContaining("workers was 2 and is now 3");
    assertThatThrownBy(() -> firstWorker(keys.subList(0, 11), 2))
        .hasMessageContainingAll("other data (12 rows", "this data (11 rows");
    assertThatThrownBy(() -> firstWorker(keys.stream().map(key -> key == 5 ? 99 : key).toList(), 2))
        .hasMessageContaining("other data");
    options.seed = 1;
    options.batchSize = 3;
    assertThatThrownBy(() -> firstWorker(keys, 2))
        .hasMessageContaining("batchSize was 4 and is now 3; seed was 0 and is now 1");
  }

  @Test
  void aStateSurvivesStorageAndDamageIsNamed() throws Exception {
    State state = firstWorker(keys, 1).get(0).state();
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(state);
    }
    assertThat(new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject())
        .isEqualTo(state);
    String text = state.toString();
    assertThat(State.parse("\uFEFF " + text.replace(",\"", ",\r\n  \"") + "\r\n")).isEqualTo(state);
    assertThatThrownBy(() -> State.parse(text.substring(0, 30))).hasMessageContaining("no JSON");
    assertThatThrownBy(() -> State.parse(text + text)).hasMessageContaining("no JSON");
    assertThatThrownBy(() -> State.parse("")).hasMessageContaining("lacks");
    assertThatThrownBy(() -> State.parse(text.replace("\"step\":1", "\"step\":-1")))
        .hasMessageContaining("lacks");
    assertThatThrownBy(() -> State.parse(text.replace("\"version\":1", "\"version\":2")))
        .hasMessageContaining("Upgrade");
  }

  @Test
  void refusesRepeatedKeysRowsOverTheBudgetAndStepsThatCannotBeEqual() {
    options.key = "key";
    assertThatThrownBy(() -> firstWorker(Collections.nCopies(5000, 7L), 1))
        .hasMessageContainingAll("\"key\"", "twice");
    options.batchSize = 1;
    assertThatThrownBy(() -> firstWorker(keys, 5))
        .hasMessageContainingAll("3 steps", "[3, 3, 2, 2, 2]", "fillUneven");
    assertThatThrownBy(() -> firstWorker(keys, 13)).hasMessageContaining("fewer workers");
    options.budget = new Budget("x", 10, List.of());
    assertThatThrownBy(() -> firstWorker(keys, 1))
        .hasMessageContainingAll("\"x\"", "11 elements", "budget of 10");
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aFullDiskIsAClearError(@TempDir Path folder) throws IOException {
    Iterator<Path> files =
        List.of(
                Files.createSymbolicLink(folder.resolve("data"), Path.of("/dev/full")),
                folder.resolve("index"))
            .iterator();
    try (Spool spool = new Spool(files::next, FakeCluster.LAYOUT, options)) {
      spool.add(View.wrap(FakeCluster.framer(keys, 0, options).next()));
      assertThatThrownBy(spool::seal)
          .hasMessageContainingAll(folder.toString(), "No space left", "spark.local.dir");
    }
    assertThat(folder).isEmptyDirectory();
  }
}
