package io.sparktensor.internal.load;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.Internals;
import io.sparktensor.LoaderState;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.Permutation;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.load.FakeCluster.Step;
import io.sparktensor.internal.load.LoadOptions.Shuffle;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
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
    Iterator<String> golden =
        Files.readAllLines(Path.of("src/test/resources/golden-orders.txt")).iterator();
    List<Long> rows = LongStream.range(0, 60).boxed().toList();
    for (Shuffle shuffle : Shuffle.values()) {
      options.shuffle = shuffle;
      options.bufferBytes = 700;
      String line = golden.next();
      options.resume = null;
      assertThat(line).startsWith(firstWorker(rows, 2).stream().map(Step::keys).toList() + " {");
      options.resume =
          ResumeState.parse(line.substring(line.indexOf('{')).replace("\"step\":1", "\"step\":0"));
      List<Step> steps = firstWorker(rows, 2);
      assertThat(steps.stream().map(Step::keys).toList() + " " + steps.get(0).state())
          .isEqualTo(line);
      options.key = "key";
      options.budget = new ElementBudget("x", 64, List.of(5));
    }
  }

  @Test
  void withNoShuffleAndNoKeyAWorkerKeepsTheInputsOrder() throws IOException {
    assertThat(firstWorker(keys, 1).get(0).keys()).isEqualTo(keys);
    assertThat(firstWorker(keys, 3).get(0).keys()).hasSize(4).isSorted();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 5, 255, 256, 257, 5000})
  void aPermutationHasEveryNumberOnce(int size) {
    assertThat(permuted(size, 3).sorted().toArray()).isEqualTo(LongStream.range(0, size).toArray());
  }

  private static LongStream permuted(int size, long seed) {
    long[] numbers = LongStream.range(0, size).toArray();
    new Permutation(size, seed).apply(numbers, size);
    return Arrays.stream(numbers);
  }

  /** Past what is sorted on the heap, by hashes and by ids that are far from uniform. */
  @Test
  void aLargeSpoolIsSortedWhateverTheOrderOfArrival() throws IOException {
    List<List<Long>> partitions =
        IntStream.range(0, 3)
            .mapToObj(i -> LongStream.range(i * 40_000L, (i + 1) * 40_000L).boxed().toList())
            .toList();
    options.batchSize = 120_000;
    List<Object> keyed = new ArrayList<>();
    for (int seed = 0; seed < 2; seed++) {
      options.key = null;
      try (FakeCluster cluster =
          new FakeCluster(partitions, 2, options, new Random(seed), 1 << 20)) {
        assertThat(cluster.epoch(0).get(0).get(0).keys()).hasSize(60_000).isSorted();
      }
      options.key = "key";
      try (FakeCluster cluster =
          new FakeCluster(partitions, 1, options, new Random(seed), 1 << 20)) {
        List<Long> order = cluster.epoch(0).get(0).get(0).keys();
        assertThat(
                order.stream().map(key -> SeededHash.of(0, SeededHash.EXCHANGE, 0, key)).toList())
            .hasSize(120_000)
            .isSorted();
        keyed.add(order);
      }
    }
    assertThat(keyed.get(0)).isEqualTo(keyed.get(1));
  }

  @Test
  void allOrdersOfASmallShardAreAboutEquallyLikely() {
    Map<List<Long>, Long> counts =
        IntStream.range(0, 24_000)
            .mapToObj(seed -> permuted(4, seed).boxed().toList())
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
    LoaderState state = Internals.state(firstWorker(keys, 1).get(0).state());
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(state);
    }
    assertThat(new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject())
        .isEqualTo(state);
    String text = state.toString();
    assertThat(LoaderState.parse("\uFEFF " + text.replace(",\"", ",\r\n  \"") + "\r\n"))
        .isEqualTo(state);
    assertThatThrownBy(() -> LoaderState.parse(text.substring(0, 30)))
        .hasMessageContaining("no JSON");
    assertThatThrownBy(() -> LoaderState.parse(text + text)).hasMessageContaining("no JSON");
    assertThatThrownBy(() -> LoaderState.parse("")).hasMessageContaining("lacks");
    assertThatThrownBy(() -> LoaderState.parse(text.replace("\"step\":1", "\"step\":-1")))
        .hasMessageContaining("lacks");
    assertThatThrownBy(() -> LoaderState.parse(text.replace("\"version\":2", "\"version\":5")))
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
    options.budget = new ElementBudget("x", 10, List.of());
    assertThatThrownBy(() -> firstWorker(keys, 1))
        .hasMessageContainingAll("\"x\"", "11 elements", "budget of 10");
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aFullDiskIsAClearError(@TempDir Path folder) throws IOException {
    Path full = Files.createSymbolicLink(folder.resolve("data"), Path.of("/dev/full"));
    BlockSchema schema = new BlockSchema(FakeCluster.CODEC, options.metadataColumns(true));
    try (Spool spool = new Spool(() -> full, schema)) {
      spool.add(FakeCluster.blocks(keys, 0, schema, options).next());
      assertThatThrownBy(spool::seal)
          .hasMessageContainingAll(folder.toString(), "No space left", "spark.local.dir");
    }
    assertThat(folder).isEmptyDirectory();
  }
}
