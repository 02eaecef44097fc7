package io.sparktensor.it;

import static io.sparktensor.testing.Epochs.flat;
import static io.sparktensor.testing.Epochs.ids;
import static io.sparktensor.testing.Epochs.steps;
import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.LoaderState;
import io.sparktensor.Recipe;
import io.sparktensor.Snapshot;
import io.sparktensor.spark.Snapshots;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;
import java.util.stream.LongStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.junit.jupiter.api.Test;

/** Snapshots and recipes, loaded by Spark's workers. */
class SnapshotLoadingTest extends SparkSuite {
  @Test
  void workersTakeASnapshotBesideADataFrame() {
    Snapshot data = Snapshots.open(spark(), TestFiles.IDS.toUri().toString());
    List<List<List<Long>>> ranks =
        TorchLoader.of(spark(), data)
            .shuffle(5)
            .batchSize(6)
            .transform((row, random) -> Map.of("twice", 2 * row.value("id", Long.class)))
            .withData("more", TorchLoader.of(spark().range(4)))
            .workers(2)
            .mapWorkers(
                worker -> {
                  assertThat(ids(worker.data("more").epoch(0)).get(0)).hasSize(2);
                  return ids(worker.epoch(1));
                });
    try (TorchData second = SnapshotLoader.of(data).shuffle(5).batchSize(6).rank(1, 2, 1).open()) {
      assertThat(ranks.get(1)).isEqualTo(ids(second.epoch(1)));
    }
    assertRefused(() -> TorchLoader.of(spark(), data).key("id").open(), "key", "DataFrame");
  }

  @Test
  void workersGetBalancedClassesTheirSourcesAndFreshTransforms() throws IOException {
    Dataset<Row> rows = spark().range(0, 100, 1, 2).selectExpr("if(id < 90, 0L, 1L) AS label");
    Snapshots.write(rows, scratch + "/s", SaveMode.ErrorIfExists);
    Snapshot data = Snapshots.open(spark(), scratch + "/s");
    Recipe mixed =
        Recipe.mix(List.of(Recipe.balanced(data, "label"), Recipe.of(data)))
            .untilAll()
            .sourceColumn("from");
    List<long[]> sums =
        TorchLoader.of(spark(), mixed)
            .shuffle(1)
            .transform((row, random) -> Map.of("drawn", random.nextLong()))
            .workers(1)
            .mapWorkers(
                worker -> {
                  try (TorchBatch batch = worker.epoch(0).next()) {
                    return new long[] {
                      LongStream.of(batch.get("label").toLongArray()).sum(),
                      LongStream.of(batch.get("from").toLongArray()).sum(),
                      LongStream.of(batch.get("drawn").toLongArray()).distinct().count()
                    };
                  }
                });
    assertThat(sums.get(0)).containsExactly(50 + 10, 100, 200);
    List<Recipe> unlike = new ArrayList<>();
    for (String time : List.of("current_date", "current_timestamp")) {
      Snapshots.write(
          rows.selectExpr(time + " AS t"), scratch + "/" + time, SaveMode.ErrorIfExists);
      unlike.add(Recipe.of(Snapshot.open(scratch.resolve(time))));
    }
    assertRefused(() -> Recipe.mix(unlike), "Timestamp", "Date");
  }

  @Test
  void workersFinishAnEpochOfAPartOnTheRowsFromBeforeAnAppend() {
    String path = scratch + "/s";
    double[] fractions = {0.8, 0.2};
    Snapshots.write(spark().range(0, 60, 1, 2), path, SaveMode.ErrorIfExists, 1);
    Snapshot old = Snapshots.open(spark(), path).split(fractions, 3).get(0);
    List<List<Long>> whole;
    LoaderState state;
    try (TorchData data = SnapshotLoader.of(old).shuffle(5).batchSize(8).open()) {
      whole = ids(data.epoch(0));
      data.epoch(0).next().close();
      state = data.state();
    }
    Snapshots.write(spark().range(60, 100, 1, 1), path, SaveMode.Append);
    Snapshot grown = Snapshots.open(spark(), path).split(fractions, 3).get(0);
    List<List<List<List<Long>>>> ranks =
        TorchLoader.of(spark(), grown)
            .shuffle(5)
            .batchSize(4)
            .resume(state)
            .withData("old", TorchLoader.of(spark(), old))
            .workers(2)
            .mapWorkers(
                worker ->
                    List.of(
                        ids(worker.epoch(0)),
                        ids(worker.epoch(1)),
                        ids(worker.data("old").epoch(0))));
    IntFunction<List<Long>> taken =
        pass -> flat(ranks.stream().flatMap(own -> own.get(pass).stream()).toList());
    assertThat(taken.apply(0)).isEqualTo(flat(whole.subList(1, whole.size())));
    assertThat(taken.apply(1))
        .isEqualTo(flat(steps(SnapshotLoader.of(grown), 1, 100)))
        .containsAll(flat(whole))
        .anyMatch(id -> id >= 60);
    assertThat(taken.apply(2)).isEqualTo(flat(whole));
  }

  @Test
  void aSnapshotsStateDoesNotResumeADataFrame() {
    try (TorchData data = SnapshotLoader.of(Snapshot.open(TestFiles.IDS)).shuffle(5).open()) {
      assertRefused(
          () -> TorchLoader.of(spark().range(3)).resume(data.state()).open(), "on a dataset");
    }
  }

  @Test
  void aDamagedBlockIsNamedBySparksReader() throws IOException {
    Path block = TestFiles.copyIds(scratch.resolve("ids"));
    Dataset<Row> frame = spark().read().format("tensor").load(scratch.resolve("ids").toString());
    byte[] bytes = Files.readAllBytes(block);
    bytes[bytes.length / 2] ^= 1;
    Files.write(block, bytes);
    assertRefused(frame::collect, block.getFileName().toString(), "checksum");
  }
}
