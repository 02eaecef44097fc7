package io.sparktensor.internal.dataset;

import static io.sparktensor.internal.dataset.Steps.JSON;
import static io.sparktensor.internal.dataset.Steps.asJson;
import static io.sparktensor.internal.dataset.Steps.epoch;
import static io.sparktensor.internal.dataset.Steps.ids;
import static io.sparktensor.internal.dataset.Steps.part;
import static io.sparktensor.internal.dataset.Steps.shard;
import static io.sparktensor.internal.load.WorkerRank.ALONE;
import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.LoaderState;
import io.sparktensor.Recipe;
import io.sparktensor.Snapshot;
import io.sparktensor.internal.load.DatasetShard;
import io.sparktensor.internal.load.WorkerRank;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.Python;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.testing.WrittenTables;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.DoubleStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Holds deleted rows, splits and resumes after an append to Python's, from view_cases.py. */
class ViewsTest extends LocalSuite {
  private static final double[] HALVES = {0.5, 0.5};
  private static final JsonNode OPTIONS =
      JSON.createObjectNode()
          .put("batch_size", 4)
          .put("shuffle_seed", 1)
          .put("window_bytes", 900)
          .put("span_blocks", 3)
          .put("lanes", 1);

  @TempDir static Path tables;
  private static JsonNode cases = JSON.missingNode();

  @BeforeAll
  static void writeTables() throws Exception {
    Python.run("view_cases.py", tables);
    cases = JSON.readTree(tables.resolve("cases.json").toFile());
  }

  private Snapshot view(JsonNode each) {
    return part(open(tables.resolve(each.get("table").asText())), each.get("splits"));
  }

  private static ShardableDataset loaded(Snapshot data, JsonNode each) {
    String weight = each.get("weight").asText();
    return switch (each.get("recipe").asText()) {
      case "weighted" -> Internals.mixture(Recipe.weighted(data, weight));
      case "balanced" -> Internals.mixture(Recipe.balanced(data, weight));
      case "mix" ->
          Internals.mixture(Recipe.mix(List.of(Recipe.of(data), Recipe.weighted(data, weight))));
      case "mix until all" ->
          Internals.mixture(
              Recipe.mix(List.of(Recipe.of(data), Recipe.balanced(data, weight)), 1, 3).untilAll());
      default -> Internals.dataset(data);
    };
  }

  private static <T> T sent(T value, Class<T> type) throws Exception {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(value);
    }
    try (ObjectInputStream in =
        new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray()))) {
      return type.cast(in.readObject());
    }
  }

  private static String stateOf(Snapshot data) {
    return epoch(shard(Internals.dataset(data), OPTIONS, null, ALONE), 0).get(0).state();
  }

  private static DatasetShard resumed(Snapshot data, String state) {
    return shard(Internals.dataset(data), OPTIONS, state, ALONE);
  }

  private static List<Long> flat(List<Steps.Step> steps) {
    return steps.stream().flatMap(step -> step.ids().stream()).toList();
  }

  @Test
  void anEpochEndsOnTheOldRowsAndTheNextHasTheNew() throws Exception {
    assertThat(cases.get("appended")).hasSize(21);
    for (JsonNode each : cases.get("appended")) {
      String name = each.get("table") + " " + each.get("splits") + " " + each.get("recipe");
      Snapshot view = view(each);
      assertThat(JSON.writeValueAsString(ids(view))).as(name).isEqualTo(each.get("ids").toString());
      ShardableDataset data =
          sent(loaded(view, each).reference(), ShardableDataset.Opener.class).open();
      String state = sent(LoaderState.parse(each.get("state").asText()), LoaderState.class) + "";
      DatasetShard shard = shard(data, each.get("options"), state, ALONE);
      List<Steps.Step> left = epoch(shard, shard.firstEpoch());
      assertThat(asJson(left)).as(name).isEqualTo(each.get("left").toString());
      assertThat(asJson(epoch(shard, 1))).as(name).isEqualTo(each.get("next").toString());
      assertThat(shard.steps()).isEqualTo(each.get("next").size());

      String ended = left.get(left.size() - 1).state();
      assertThat(shard(data, each.get("options"), ended, ALONE).firstEpoch()).isOne();
      List<Long> shared = new ArrayList<>();
      for (int rank = 0; rank < 2; rank++) {
        WorkerRank worker = new WorkerRank(rank, 2, 1);
        shared.addAll(flat(epoch(shard(data, each.get("options"), state, worker), 0)));
      }
      assertThat(shared).as(name).containsExactlyInAnyOrderElementsOf(flat(left));
    }
  }

  @Test
  void anEpochOnOldRowsHasTheirTypes() {
    JsonNode each = cases.get("appended").get(7);
    DatasetShard shard =
        shard(loaded(view(each), each), each.get("options"), each.get("state").asText(), ALONE);
    assertThat(shard.columns(0).get(2).spec().dtype()).contains(DType.INT32);
    assertThat(shard.columns(1).get(2).spec().dtype()).contains(DType.INT64);
  }

  @Test
  void aRowKeepsItsRandomNumbersInEveryView() {
    Snapshot part = open(tables.resolve("delta")).split(HALVES, 0).get(1);
    assertThat(epoch(shard(Internals.dataset(part), OPTIONS, null, ALONE), 0))
        .isNotEmpty()
        .allMatch(step -> step.numbers().equals(step.ids()));
  }

  @Test
  void keysOfEveryTypeGoToPythonsParts() throws IOException {
    Snapshot data = open(tables.resolve("keys.parquet")).select("id");
    double[] eighths = DoubleStream.generate(() -> 0.125).limit(8).toArray();
    List<String> names = new ArrayList<>();
    cases.get("keys").fieldNames().forEachRemaining(names::add);
    assertThat(names).hasSize(23);
    for (String name : names) {
      List<List<Long>> parts = data.split(eighths, 3, name).stream().map(Steps::ids).toList();
      assertThat(JSON.writeValueAsString(parts))
          .as(name)
          .isEqualTo(cases.get("keys").get(name).toString());
    }
  }

  /** Python's tests read the same file, which never changes. */
  @Test
  void everyStoredSplitKeepsItsRowsAndItsOrder() throws IOException {
    for (String line : Files.readAllLines(TestFiles.SNAPSHOTS.resolve("1/splits.jsonl"))) {
      JsonNode each = JSON.readTree(line);
      Snapshot whole = open(TestFiles.SNAPSHOTS.resolve("1/" + each.get("table").asText()));
      Snapshot part = part(whole.select("id"), each.get("splits"));
      List<Steps.Step> steps = epoch(shard(Internals.dataset(part), OPTIONS, null, ALONE), 0);
      assertThat(JSON.writeValueAsString(flat(steps))).isEqualTo(each.get("order").toString());
      assertThat(steps.get(0).state()).isEqualTo(each.get("state").toString());
    }
  }

  @Test
  void aPartKeepsItsRowsInAnotherPartitionTimeZone() {
    for (String table : List.of("parquet", "delta")) {
      Snapshot part = open(tables.resolve(table)).split(HALVES, 0, "user").get(1);
      assertThat(ids(part.withPartitionTimeZone(ZoneId.of("Asia/Tokyo")))).isEqualTo(ids(part));
    }
  }

  @Test
  void aWrongSplitIsRefused() {
    Snapshot data = open(TestFiles.SNAPSHOTS.resolve("1/types"));
    double[] tooMany = new double[1025];
    Arrays.fill(tooMany, 1.0 / tooMany.length);
    double[][] wrong = {{}, {1}, {0.8, 0.1}, {90, 10}, {1.5, -0.5}, {Double.NaN, 1}, tooMany};
    for (double[] fractions : wrong) {
      assertRefused(() -> data.split(fractions, 0), "add up to 1");
    }
    assertRefused(() -> data.split(HALVES, 0, "nobody"), "no column \"nobody\"");
    assertRefused(() -> data.split(HALVES, 0, "bag"), "\"bag\"", "holds tensors");
    assertRefused(() -> data.split(HALVES, 0, "parts"), "\"parts\"", "numbers, text");
    Snapshot empty = data.split(new double[] {0, 1}, 0).get(0);
    assertThat(empty.split(HALVES, 0, "word")).allMatch(part -> part.rows() == 0);
    assertThat(epoch(shard(Internals.dataset(empty), OPTIONS, null, ALONE), 0)).isEmpty();
    assertRefused(() -> Recipe.of(empty), "part 0 of", "has 0 rows");
  }

  @Test
  void aStateOfAnotherViewIsRefused() {
    Snapshot data = open(TestFiles.IDS);
    List<Snapshot> views = new ArrayList<>(data.split(HALVES, 0));
    views.addAll(List.of(data, data.split(HALVES, 1).get(0), data.split(HALVES, 0, "id").get(0)));
    for (Snapshot view : views) {
      String state = stateOf(view);
      assertThat(flat(epoch(resumed(view, state), 0))).hasSize((int) view.rows() - 4);
      views.stream()
          .filter(other -> !other.equals(view))
          .forEach(other -> assertRefused(() -> resumed(other, state), "made on other data"));
    }
  }

  @Test
  void aVersionThatWasAskedForDoesNotGoBack() {
    Path table = tables.resolve("delta");
    String state = stateOf(Snapshot.open(table, 1).withCache(cache, 1 << 20));
    assertThat(resumed(open(table), state).start()).hasToString(state);
    assertRefused(
        () -> resumed(Snapshot.open(table, 2).withCache(cache, 1 << 20), state),
        "made on other data",
        "opened at version 2");
    assertRefused(() -> resumed(open(TestFiles.IDS), state), "another format");
    assertRefused(() -> LoaderState.parse(state.replace("[\"1\"]", "[1]")), "lacks a valid");
  }

  @Test
  void aSplitByRowsDoesNotGoOnIntoARewrittenTable() throws IOException {
    Path table = scratch.resolve("delta");
    try (Stream<Path> files = Files.walk(tables.resolve("delta"))) {
      for (Path file : files.filter(Files::isRegularFile).toList()) {
        WrittenTables.copy(file, scratch.resolve(tables.relativize(file)));
      }
    }
    Snapshot old = Snapshot.open(table, 1).withCache(cache, 1 << 20);
    String byRow = stateOf(old.split(HALVES, 0).get(0));
    String byKey = stateOf(old.split(HALVES, 0, "id").get(0));
    String log = "_delta_log/%020d.json";
    String removed =
        Files.readAllLines(table.resolve(log.formatted(2))).stream()
            .filter(line -> line.startsWith("{\"add\"") && line.contains("a.parquet"))
            .findFirst()
            .orElseThrow()
            .replace("\"add\"", "\"remove\"");
    Files.writeString(table.resolve(log.formatted(3)), removed);
    assertThat(resumed(open(table).split(HALVES, 0, "id").get(0), byKey).start())
        .hasToString(byKey);
    assertRefused(() -> resumed(open(table).split(HALVES, 0).get(0), byRow), "would move rows");
  }

  @Test
  void filesThatWereSentStayUntilOneIsGone() throws IOException {
    Path old =
        WrittenTables.copy(tables.resolve("parquet/b.parquet"), scratch.resolve("b.parquet"));
    Files.setLastModifiedTime(old, FileTime.fromMillis(0));
    List<Snapshot> before = List.of(open(scratch), open(scratch.resolve("*.parquet")));
    WrittenTables.copy(tables.resolve("parquet/a.parquet"), scratch.resolve("a.parquet"));
    // This one is still being written.
    Path partial = Files.writeString(scratch.resolve("c.parquet"), "PAR1");
    for (Snapshot data : before) {
      assertThat(Internals.dataset(data).reference().open().rows()).isEqualTo(200);
    }
    Files.delete(partial);
    String state = stateOf(before.get(0));
    Files.delete(old);
    assertRefused(() -> Internals.dataset(before.get(0)).reference().open(), "overwritten");
    assertRefused(() -> resumed(open(scratch), state), "cannot go back", "not its oldest");
  }

  @Test
  void blocksThatWereSentStayUntilOneIsGone() throws IOException {
    Path folder = scratch.resolve("ids");
    TestFiles.copyIds(folder);
    File file = folder.resolve("snapshot.json").toFile();
    ObjectNode manifest = (ObjectNode) JSON.readTree(file);
    ArrayNode blocks = (ArrayNode) manifest.get("blocks");
    JsonNode last = blocks.remove(blocks.size() - 1);
    JSON.writeValue(file, manifest);
    ShardableDataset.Opener sent = Internals.dataset(open(folder)).reference();
    String state = stateOf(open(folder));
    blocks.add(last);
    JSON.writeValue(file, manifest);
    assertThat(sent.open().rows()).isEqualTo(97);
    blocks.remove(0);
    JSON.writeValue(file, manifest);
    assertRefused(sent::open, "overwritten");
    assertRefused(() -> resumed(open(folder), state), "cannot go back", "overwritten");
  }

  @Test
  void thePartsOfATableNeedRoomInTheCacheOnce() {
    Snapshot whole = open(tables.resolve("parquet"));
    BlockCache.Need need =
        Internals.dataset(whole)
            .cacheNeed(null, new EpochOrder.Settings(false, 0, 1, 1 << 30, 1, false), 1);
    JsonNode options = ((ObjectNode) OPTIONS.deepCopy()).put("window_bytes", 1 << 30);
    for (long lacking = 0; lacking < 2; lacking++) {
      List<Snapshot> parts = whole.withCache(cache, need.datasetBytes() - lacking).split(HALVES, 0);
      Mixture mix =
          Internals.mixture(Recipe.mix(parts.stream().map(Recipe::of).toList()).untilAll());
      if (lacking == 0) {
        assertThat(flat(epoch(shard(mix, options, null, ALONE), 0))).containsAll(ids(whole));
      } else {
        assertRefused(() -> shard(mix, options, null, ALONE), "withCache");
      }
    }
  }
}
