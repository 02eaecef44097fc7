package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Snapshot;
import io.sparktensor.Tensor;
import io.sparktensor.spark.Snapshots;
import io.sparktensor.spark.Tensors;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * Opens the snapshots and states of each format version, which Python's tests read too. They never
 * change. Add those of a new version with {@code -Dtest=GoldenSnapshotTest
 * -Dsnapshots.add=VERSION}.
 */
@Tag("line")
class GoldenSnapshotTest extends SparkSuite {
  static final Path GOLDEN = Path.of("src/test/snapshots").toAbsolutePath();

  /** Each is the seed or -1, lanes, window bytes, workers, batch size, epoch, and steps taken. */
  private static final int[][] RUNS = {
    {-1, 1, 1000, 1, 16, 0, 0},
    {-1, 3, 1000, 2, 7, 1, 2},
    {1, 1, 1 << 30, 1, 25, 0, 1},
    {1, 1, 2000, 4, 5, 3, 2},
    {2, 2, 1500, 4, 3, 0, 5},
    {3, 5, 900, 3, 4, 2, 1}
  };

  static Dataset<Row> everyType(SparkSession spark) {
    Batch batch =
        Batch.of("id", longs(0, 1, 2, 3))
            .withValues("word", Arrays.asList("b", "é", null, ""))
            .with("bag", Arrays.asList(longs(1, 2), null, longs(), longs((1L << 53) + 1)))
            .with("ranks", Arrays.asList(longs(1, 2), null, longs(), longs(7).reshape(1, 1)));
    for (DType dtype : DType.values()) {
      batch = batch.with(dtype.toString(), longs(0, 1, 1, 0, 1, 1, 0, 0).reshape(4, 2).cast(dtype));
    }
    Dataset<Row> rows =
        Tensors.fromBatch(spark, batch)
            .coalesce(1)
            .selectExpr(
                "*",
                "IF(id = 1, NULL, float32) AS gaps",
                "id = 2 AS flag",
                "CAST(id / 4 AS DECIMAL(5, 2)) - 1 AS price",
                "DATE '2024-02-29' + CAST(id AS INT) AS day",
                "TIMESTAMP '2024-01-01 00:00:01Z' AS time",
                "array(array(id, 1), array(2, IF(id = 3, NULL, 3))) AS nested",
                "named_struct('a', id, 'b', array('x', word)) AS parts",
                "map('k', id = 1) AS entries",
                "float64 AS vector");
    return Tensors.toVector(rows, "vector");
  }

  private static SnapshotLoader loader(Snapshot data, int[] run, int rank) {
    SnapshotLoader loader =
        SnapshotLoader.of(data).lanes(run[1]).windowBytes(run[2]).rank(rank, run[3], 1);
    return (run[0] < 0 ? loader : loader.shuffle(run[0])).batchSize(run[4]);
  }

  /** Returns for each run a line with a state, and one with each rank's batches after it. */
  private static List<String> orders(Snapshot data) {
    List<String> lines = new ArrayList<>();
    for (int[] run : RUNS) {
      List<List<String>> ranks = new ArrayList<>();
      String state = "";
      for (int rank = 0; rank < run[3]; rank++) {
        try (TorchData epochs = loader(data, run, rank).open()) {
          TorchBatches batches = epochs.epoch(run[5]);
          IntStream.range(0, run[6]).forEach(step -> batches.next().close());
          state = epochs.state().toString();
          List<String> own = new ArrayList<>();
          batches.forEach(batch -> own.add(Arrays.toString(batch.get("id").toLongArray())));
          ranks.add(own);
        }
      }
      lines.add(
          "{\"run\": %s, \"state\": %s, \"left\": %s}"
              .formatted(Arrays.toString(run), state, ranks));
    }
    return lines;
  }

  private void store(Path folder) throws IOException {
    Snapshots.write(everyType(spark()), folder + "/types", SaveMode.ErrorIfExists);
    spark()
        .range(0, 101, 1, 3)
        .write()
        .format("tensor")
        .option("format", "snapshot")
        .option("blockBytes", 80)
        .save(folder + "/ids");
    Files.write(folder.resolve("orders.jsonl"), orders(Snapshot.open(folder.resolve("ids"))));
  }

  @Test
  void everyVersionOpensWholeInSparkAndKeepsItsOrders() throws IOException {
    if (System.getProperty("snapshots.add") != null) {
      store(GOLDEN.resolve(System.getProperty("snapshots.add")));
    }
    assertThat(GOLDEN.toFile().list()).contains("1");
    for (File version : GOLDEN.toFile().listFiles()) {
      assertThat(spark().read().format("tensor").load(version + "/types").collectAsList())
          .isEqualTo(everyType(spark()).collectAsList());
      assertThat(orders(Snapshot.open(version.toPath().resolve("ids"))))
          .isEqualTo(Files.readAllLines(version.toPath().resolve("orders.jsonl")));
    }
  }

  @Test
  void itsColumnsOpenWithNoSpark() {
    Snapshot data = Snapshot.open(GOLDEN.resolve("1/types"));
    Batch rows = data.get(3, 1, 0);
    for (DType dtype : DType.values()) {
      assertThat(rows.tensor(dtype.toString()))
          .isEqualTo(longs(0, 0, 1, 0, 0, 1).reshape(3, 2).cast(dtype));
    }
    assertThat(data.specs().get("gaps")).hasToString("fixed float32[2]");
    assertThat(rows.values("ranks", Tensor.class))
        .containsExactly(longs(7).reshape(1, 1), null, longs(1, 2));
    Batch third = data.get(2);
    assertThat(
            Stream.of("word", "flag", "price", "day", "time", "parts", "entries")
                .map(name -> String.valueOf(third.values(name, Object.class).get(0))))
        .containsExactly(
            "null",
            "true",
            "-0.50",
            "2024-03-02",
            "2024-01-01T00:00:01Z",
            "{a=2, b=[x, null]}",
            "{k=false}");
    assertThat(third.tensor("vector")).isEqualTo(Tensor.of(new double[] {1, 1}, 1, 2));
    assertThat(third.tensor("nested")).isEqualTo(longs(2, 1, 2, 3).reshape(1, 2, 2));
    assertRefused(() -> rows.tensor("nested"), "\"nested\"", "null");
    try (TorchData filled = SnapshotLoader.of(data.select("nested")).fill("nested", -1).open();
        TorchBatch batch = filled.epoch(0).next()) {
      assertThat(batch.get("nested").toLongArray()).endsWith(3, 1, 2, -1);
    }
  }
}
