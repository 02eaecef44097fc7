package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.Snapshot;
import io.sparktensor.spark.Snapshots;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.testing.Epochs;
import io.sparktensor.testing.Python;
import io.sparktensor.testing.TableStates;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Both languages on the Parquet and Delta tables that Spark writes, in place. */
@Tag("line")
class SparkTablesTest extends SparkSuite {
  @Override
  public SparkConf conf() {
    return withDelta(withoutCodegen(super.conf()))
        .set("spark.hadoop.fs.viewfs.impl.disable.cache", "true");
  }

  private Snapshot open(Path path) {
    return Snapshot.open(path).withCache(scratch, 1 << 20);
  }

  /** Returns a column's values, in the order of {@code id}. */
  private List<Object> column(Snapshot data, String name) {
    Batch rows = data.withCache(scratch, 1 << 20).get(LongStream.range(0, data.rows()).toArray());
    long[] ids = rows.tensor("id").toLongArray();
    return IntStream.range(0, ids.length)
        .boxed()
        .sorted(Comparator.comparing(row -> ids[row]))
        .<Object>map(rows.values(name, Object.class)::get)
        .toList();
  }

  /** Returns a path that Hadoop serves as it would a remote one. */
  private String mounted(String name) {
    spark().conf().set("fs.viewfs.mounttable.store.link./data", scratch.toUri().toString());
    return "viewfs://store/data/" + name;
  }

  @Test
  void theFirstReleasesTablesHaveWhatSparkReads() {
    Path stored = TestFiles.STORED.resolve("0.1.0");
    Dataset<Row> frame = spark().read().parquet(stored.resolve("parquet").toString());
    for (String name : frame.columns()) {
      List<Object> expected =
          frame.select(name).collectAsList().stream().map(row -> row.get(0)).toList();
      for (String table : List.of("parquet", "delta", "plain")) {
        assertThat(open(stored.resolve(table)).get(0, 1, 2, 3).values(name, Object.class))
            .as("%s of %s", name, table)
            .isEqualTo(expected);
      }
    }
  }

  @Test
  void parquetOpensInEveryFormAndThroughHadoop() throws Exception {
    Dataset<Row> frame =
        spark()
            .range(0, 40, 1, 2)
            .selectExpr(
                "id",
                "tensor(array(id, 1, 2, 3), array(2, 2), 'uint16') AS x",
                "IF(id = 7, NULL, tensor_as_ragged(sequence(0, id % 3))) AS bag",
                "IF(id < 30, 'a=b: c', NULL) AS `odd name`");
    frame.write().partitionBy("odd name").parquet(scratch.resolve("cells").toString());
    Tensors.toPlain(frame).write().parquet(scratch.resolve("plain").toString());
    frame.write().format("tensor").save(scratch.resolve("arrow").toString());
    List<String> forms = List.of("cells", "plain", "arrow");
    for (String name : frame.columns()) {
      List<Object> expected = column(frame, name);
      for (String form : forms) {
        assertThat(column(Snapshots.open(spark(), mounted(form)), name)).isEqualTo(expected);
      }
    }
    TableStates.assertShared(scratch, forms.stream().map(scratch::resolve).toList());

    Snapshot remote = Snapshots.open(spark(), mounted("cells/odd*/*.parquet")).select("id");
    List<List<List<Long>>> ranks =
        TorchLoader.of(spark(), remote.withCache(scratch, 1 << 20))
            .shuffle(5)
            .batchSize(6)
            .workers(2)
            .mapWorkers(worker -> Epochs.ids(worker.epoch(0)));
    SnapshotLoader local = SnapshotLoader.of(open(scratch.resolve("cells")).select("id"));
    try (TorchData second = local.shuffle(5).batchSize(6).rank(1, 2, 1).open()) {
      assertThat(ranks.get(1)).isEqualTo(Epochs.ids(second.epoch(0)));
    }
  }

  @Test
  void sparksOwnTypesOpenAlsoInItsLegacyLayout() throws IOException {
    Dataset<Row> frame =
        spark()
            .range(0, 1, 1, 1)
            .selectExpr(
                "id",
                "TIMESTAMP '1960-01-01 00:00:01.5Z' AS time",
                "-1.25BD AS price",
                "array(array(1Y), array(2Y)) AS grid",
                "array(NULL, named_struct('a', map('k', 1))) AS nested",
                "tensor(array(0D, 3D)) AS v");
    for (boolean legacy : List.of(true, false)) {
      spark().conf().set("spark.sql.parquet.writeLegacyFormat", legacy);
      Path folder = scratch.resolve("legacy " + legacy);
      Tensors.toVector(frame, "v").write().parquet(folder.toString());
      Path file;
      try (Stream<Path> files = Files.list(folder)) {
        file = files.filter(each -> each.toString().endsWith(".parquet")).findAny().orElseThrow();
      }
      String name = folder.getFileName() + "/" + file.getFileName();
      Batch row = Snapshots.open(spark(), mounted(name)).withCache(scratch, 1 << 20).get(0);
      assertThat(
              Stream.of("time", "price", "nested")
                  .map(each -> row.values(each, Object.class))
                  .toList())
          .hasToString("[[1960-01-01T00:00:01.500Z], [-1.25], [[null, {a={k=1}}]]]");
      assertThat(row.tensor("grid")).hasToString("int8[1,2,1] [[[1], [2]]]");
      assertThat(row.tensor("v")).hasToString("float64[1,2] [[0.0, 3.0]]");
    }
  }

  @Test
  void oldDatesInTheLegacyCalendarAreRefused() throws IOException {
    Dataset<Row> frame =
        spark()
            .range(0, 1, 1, 1)
            .selectExpr(
                "id",
                "DATE '1200-01-01' AS old",
                "array(named_struct('t', TIMESTAMP '1500-01-01 00:00:00Z')) AS nested",
                "DATE '1582-10-15' AS modern",
                "TIMESTAMP '1900-01-01 00:00:00Z' AS time");
    for (String mode : List.of("LEGACY", "CORRECTED")) {
      spark().conf().set("spark.sql.parquet.datetimeRebaseModeInWrite", mode);
      spark().conf().set("spark.sql.parquet.int96RebaseModeInWrite", mode);
      frame.write().parquet(scratch.resolve(mode).toString());
    }
    Snapshot legacy = open(scratch.resolve("LEGACY"));
    for (String name : List.of("old", "nested")) {
      assertRefused(() -> legacy.select(name).get(0), "\"" + name + "\"", "legacy calendar");
    }
    assertThat(column(legacy.select("id", "modern"), "modern")).hasToString("[1582-10-15]");
    assertThat(column(legacy.select("id", "time"), "time")).hasToString("[1900-01-01T00:00:00Z]");
    try (Stream<Path> files = Files.list(scratch.resolve("CORRECTED"))) {
      List<String> listed =
          files
              .map(file -> mounted("CORRECTED/" + file.getFileName()))
              .filter(name -> name.endsWith(".parquet"))
              .toList();
      assertThat(column(Snapshots.open(spark(), listed), "old")).hasToString("[1200-01-01]");
    }
  }

  @Test
  void deltaTablesOpenAtAnyVersion() throws Exception {
    Dataset<Row> rows =
        spark()
            .range(0, 6, 1, 1)
            .selectExpr(
                "id",
                "tensor(array(id, 1), array(2), 'uint8') AS x",
                "IF(id % 3 = 2, NULL, 'a b/' || id % 3) AS part");
    String plain = scratch.resolve("plain").toString();
    rows.write()
        .format("delta")
        .partitionBy("part")
        .option("delta.checkpointInterval", 2)
        .save(plain);
    spark().sql("DELETE FROM delta.`%s` WHERE id = 1".formatted(plain));
    for (int id = 6; id < 8; id++) {
      rows.where("id = 0")
          .selectExpr(id + "L AS id", "x", "part", "0.5D AS late")
          .write()
          .format("delta")
          .option("mergeSchema", true)
          .mode(SaveMode.Append)
          .save(plain);
    }
    String mapped = scratch.resolve("mapped").toString();
    rows.write()
        .format("delta")
        .partitionBy("part")
        .option("delta.columnMapping.mode", "name")
        .option("delta.checkpointPolicy", "v2")
        .option("delta.checkpointInterval", 1)
        .save(mapped);
    spark().sql("ALTER TABLE delta.`%s` RENAME COLUMN x TO y".formatted(mapped));
    String vectors = scratch.resolve("vectors").toString();
    rows.write().format("delta").option("delta.enableDeletionVectors", true).save(vectors);
    spark().sql("DELETE FROM delta.`%s` WHERE id = 1".formatted(vectors));
    List<Object> tensors = column(rows, "x");
    List<Object> parts = column(rows, "part");
    assertThat(column(Snapshot.open(Path.of(plain), 0), "x")).isEqualTo(tensors);
    assertThat(column(Snapshots.open(spark(), mounted("plain"), 1), "id"))
        .containsExactly(0L, 2L, 3L, 4L, 5L);
    assertThat(column(Snapshot.open(Path.of(vectors), 0), "part")).isEqualTo(parts);
    assertThat(column(open(Path.of(vectors)), "id")).containsExactly(0L, 2L, 3L, 4L, 5L);

    // It deletes the commits before the checkpoints.
    assertThat(Python.run("delta_tables.py", scratch)).contains("All tables opened.");
    assertThat(column(open(Path.of(plain)), "late"))
        .containsExactly(null, null, null, null, null, 0.5, 0.5);
    assertThat(column(open(Path.of(mapped)), "y")).isEqualTo(tensors);
    assertThat(column(open(Path.of(mapped)), "part")).isEqualTo(parts);
    assertRefused(() -> Snapshot.open(Path.of(plain), 1), "no whole log for version 1");
    assertRefused(() -> Snapshot.open(Path.of(plain), 9), "newest is 3");
    TableStates.assertShared(scratch, List.of(Path.of(plain), Path.of(mapped)));
  }
}
