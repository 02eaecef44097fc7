package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.Batch;
import io.sparktensor.Snapshot;
import io.sparktensor.spark.Snapshots;
import io.sparktensor.spark.Tensors;
import io.sparktensor.testing.Python;
import io.sparktensor.testing.TableStates;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDate;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Both languages against Spark, on Delta tables with a random history. */
@Tag("cluster")
class DeltaTablesTest extends SparkSuite {
  private static final int FILTERS = 6;
  private static final ZoneId ZONE = ZoneId.of("America/New_York");

  private final Random random = new Random(7);

  /** What {@code delta_views.py} is to check. */
  private final List<Map<String, Object>> cases = new ArrayList<>();

  @Override
  public SparkConf conf() {
    return withDelta(withoutCodegen(super.conf()))
        .set("spark.sql.shuffle.partitions", "1")
        .set("spark.sql.adaptive.enabled", "false")
        .set("spark.sql.session.timeZone", ZONE.getId())
        .set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
        .set("spark.databricks.delta.write.utcTimestampPartitionValues", "false")
        .set("spark.databricks.delta.merge.materializeSource", "none")
        // Row groups of 16 rows.
        .set("spark.hadoop.parquet.block.size", "1")
        .set("spark.hadoop.parquet.page.size.row.check.min", "16")
        .set("spark.hadoop.parquet.page.size.row.check.max", "16");
  }

  @Test
  void randomChangesGiveSparksRowsAndViews() throws Exception {
    spark().conf().set("spark.databricks.delta.checkpoint.partSize", 8);
    Path plain = changedAtRandom("none", "classic", "series");
    spark().conf().unset("spark.databricks.delta.checkpoint.partSize");
    Path byName = changedAtRandom("name", "v2", "series");
    Path byId = changedAtRandom("id", "classic");
    assertLogHas(plain, ".*checkpoint\\.\\d+\\.\\d+\\.parquet");
    assertLogHas(byName, "_sidecars");
    assertLogHas(byId, ".*checkpoint\\.parquet");

    Path clone = scratch.resolve("clone");
    sql("CREATE TABLE $table SHALLOW CLONE delta.`" + byName + "`", clone);
    sql("UPDATE $table SET v = -v WHERE series = 1 AND id % 4 = 0", clone);
    assertSparksRows(clone, 1, false);
    sql("RESTORE TABLE $table TO VERSION AS OF 2", byId);
    assertSparksRows(byId, newest(byId), false);

    // Hadoop serves this path as it would a remote one.
    spark().conf().set("fs.viewfs.mounttable.lake.link./data", scratch.toUri().toString());
    Snapshot remote = Snapshots.open(spark(), "viewfs://lake/data/name");
    assertThat(column(remote, "id")).isEqualTo(column(Snapshot.open(byName), "id"));
    assertRefused(() -> Snapshots.open(spark(), "viewfs://lake/data/clone"), "another store");

    assertPythonAgrees();
    TableStates.assertShared(scratch, List.of(plain, byName, byId, clone));
  }

  @Test
  void partitionsOfEveryTypeHaveSparksValues() throws Exception {
    Map<String, String> columns =
        Map.ofEntries(
            Map.entry("i8", "-128Y, 127Y, 0Y, 1Y"),
            Map.entry("i64", "-9223372036854775808L, 9007199254740993L, 0L, 1L"),
            Map.entry("f32", "float('nan'), float('-inf'), 0.1F, 1E-20F"),
            Map.entry("f64", "double('nan'), double('inf'), 0.1D, 1E300D"),
            Map.entry("price", "0.000000001BD, -12345678901234567890.5BD, 0BD, 100BD"),
            Map.entry("ok", "true, false, true, false"),
            Map.entry("word", "'', 'a/b=c %20+#?:', 'null', ' '"),
            Map.entry("raw", "X'', X'0102', X'412F25', X'20'"),
            Map.entry("day", "DATE '1500-01-01', DATE '1969-12-31', DATE '9999-12-31', NULL"),
            Map.entry(
                "at",
                "TIMESTAMP '2024-07-01 12:00:00.000001', TIMESTAMP '1969-01-01 00:00:00.5',"
                    + " TIMESTAMP '2024-11-03 01:30:00', TIMESTAMP '2024-01-01 00:00:00'"),
            Map.entry(
                "ntz",
                "TIMESTAMP_NTZ '2024-03-10 02:30:00', TIMESTAMP_NTZ '1969-01-01 00:00:00.000001',"
                    + " TIMESTAMP_NTZ '2024-01-01 00:00:00', NULL"));
    String[] names = columns.keySet().stream().sorted().toArray(String[]::new);
    Stream<String> values =
        Stream.of(names)
            .map(name -> "array(%s, NULL)[id %% 5] AS `%s`".formatted(columns.get(name), name));
    Path table = scratch.resolve("types");
    spark()
        .range(0, 10, 1, 1)
        .selectExpr(Stream.concat(Stream.of("id"), values).toArray(String[]::new))
        .write()
        .format("delta")
        .partitionBy(names)
        .save(table.toString());
    Path expected = scratch.resolve("expected");
    spark().read().format("delta").load(table.toString()).write().parquet(expected.toString());
    Snapshot data = Snapshots.open(spark(), table.toString());
    assertEqualRows(data.withPartitionTimeZone(ZONE), expected);
    assertThat(column(data, "at").get(0)).hasToString("2024-07-01T12:00:00.000001Z");
    Snapshot ids = data.withPartitionTimeZone(ZONE).select("id").withCache(scratch, 1 << 24);
    try (TorchData loader = SnapshotLoader.of(ids).open()) {
      cases.add(
          Map.of(
              "path", table.toString(),
              "expected", expected.toString(),
              "zone", ZONE.getId(),
              "state", loader.state().toString()));
    }
    assertPythonAgrees();
  }

  private Path changedAtRandom(String mapping, String checkpoints, String... partitions)
      throws IOException {
    Path table = scratch.resolve(mapping);
    rows(0, 160)
        .write()
        .format("delta")
        .partitionBy(partitions)
        .option("delta.enableDeletionVectors", true)
        .option("delta.columnMapping.mode", mapping)
        .option("delta.checkpointPolicy", checkpoints)
        .option("delta.checkpointInterval", 4)
        .save(table.toString());
    rows(140, 200).createOrReplaceTempView("merged");
    rows(200, 260).createOrReplaceTempView("appended");
    int start = random.nextInt(100);
    List<String> changes =
        new ArrayList<>(
            List.of(
                "INSERT INTO $table SELECT * FROM appended",
                "DELETE FROM $table WHERE %s OR id BETWEEN %d AND %d"
                    .formatted(someRows(), start, start + 50),
                "UPDATE $table SET v = v + 100, word = NULL WHERE " + someRows(),
                "MERGE INTO $table t USING merged s ON t.id = s.id WHEN MATCHED AND s.id % 2 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = -s.v WHEN NOT MATCHED THEN INSERT *"));
    Collections.shuffle(changes, random);
    if (!mapping.equals("none")) {
      changes.addAll(
          List.of(
              "ALTER TABLE $table RENAME COLUMN x TO y",
              "ALTER TABLE $table RENAME COLUMN pair.a TO c",
              "ALTER TABLE $table DROP COLUMNS (note, pair.b)",
              // These have the names of the dropped ones, and none of their values.
              "ALTER TABLE $table ADD COLUMNS (note STRING, pair.b STRING)",
              "UPDATE $table SET note = 'new', pair.b = 'new' WHERE " + someRows()));
    }
    changes.forEach(change -> sql(change, table));
    // Only there do a partition's files lie side by side.
    boolean hasSeries = mapping.equals("none");
    assertSparksRows(table, 2 + random.nextInt(2), hasSeries);
    assertSparksRows(table, newest(table), hasSeries);
    try (Stream<Path> files = Files.walk(table)) {
      assertThat(files).anyMatch(file -> file.toString().contains("deletion_vector_"));
    }
    return table;
  }

  private Dataset<Row> rows(long start, long end) {
    return spark()
        .range(start, end, 1, 2)
        .selectExpr(
            "id",
            "int(id % 3) AS series",
            "IF(id % 11 = 0, NULL, int(id * 7 % 50)) AS v",
            "date_add(DATE '2024-01-01', int(id / 10)) AS day",
            "'w' || id % 7 AS word",
            "tensor(array(id, 1), array(2), 'int16') AS x",
            "IF(id % 13 = 0, NULL, named_struct('a', id, 'b', 'b' || id)) AS pair",
            "'n' || id AS note");
  }

  private String someRows() {
    return "pmod(hash(id, %d), %d) = 0".formatted(random.nextInt(), 4 + random.nextInt(6));
  }

  private void sql(String statement, Path table) {
    spark().sql(statement.replace("$table", "delta.`" + table + "`"));
  }

  private static List<String> log(Path table) throws IOException {
    try (Stream<Path> files = Files.list(table.resolve("_delta_log"))) {
      return files.map(file -> file.getFileName().toString()).toList();
    }
  }

  private static long newest(Path table) throws IOException {
    return log(table).stream().filter(name -> name.matches("\\d+\\.json")).count() - 1;
  }

  private static void assertLogHas(Path table, String pattern) throws IOException {
    assertThat(log(table)).anyMatch(name -> name.matches(pattern));
  }

  /** Has Spark write a version's rows, with a column for the result of each of some filters. */
  private void assertSparksRows(Path table, long version, boolean hasSeries) {
    List<List<List<List<Object>>>> filters = new ArrayList<>();
    List<String> columns = new ArrayList<>(List.of("*"));
    for (int i = 0; i < FILTERS; i++) {
      List<List<List<Object>>> filter = new ArrayList<>();
      List<String> alternatives = new ArrayList<>();
      for (int or = random.nextInt(2); or >= 0; or--) {
        filter.add(Stream.generate(this::comparison).limit(1 + random.nextInt(2)).toList());
        alternatives.add(
            String.join(
                " AND ",
                filter.get(filter.size() - 1).stream()
                    .map(each -> "%s %s '%s'".formatted(each.toArray()))
                    .toList()));
      }
      filters.add(filter);
      columns.add("%s AS filter%d".formatted(String.join(" OR ", alternatives), i));
    }
    Path expected = scratch.resolve("expected" + cases.size());
    Dataset<Row> rows =
        spark().read().format("delta").option("versionAsOf", version).load(table.toString());
    Tensors.toPlain(rows)
        .selectExpr(columns.toArray(String[]::new))
        .write()
        .parquet(expected.toString());
    Snapshot data = Snapshot.open(table, version);
    assertThat(data.columns()).containsExactly(rows.columns());
    assertEqualRows(data, expected);
    cases.add(
        Map.of(
            "path",
            table.toString(),
            "version",
            version,
            "expected",
            expected.toString(),
            "order",
            all(data).tensor("id").toLongArray(),
            "filters",
            filters,
            "has_series",
            hasSeries));
  }

  private List<Object> comparison() {
    String test = List.of("<", "<=", ">", ">=", "!=", "=").get(random.nextInt(6));
    return switch (random.nextInt(5)) {
      case 0 -> List.of("id", test, random.nextInt(260));
      case 1 -> List.of("series", test, random.nextInt(3));
      case 2 -> List.of("v", test, random.nextInt(50));
      case 3 -> List.of("day", test, LocalDate.of(2024, 1, 1 + random.nextInt(26)).toString());
      default -> List.of("word", test, "w" + random.nextInt(7));
    };
  }

  private void assertEqualRows(Snapshot data, Path expected) {
    for (String name : data.columns()) {
      assertThat(column(data, name))
          .as("%s of %s", name, data)
          .containsExactlyElementsOf(column(Snapshot.open(expected), name));
    }
  }

  private void assertPythonAgrees() throws Exception {
    Path file = scratch.resolve("views.json");
    new ObjectMapper().writeValue(file.toFile(), cases);
    assertThat(Python.run("delta_views.py", file)).contains(cases.size() + " tables agree.");
  }

  private Batch all(Snapshot data) {
    return data.withCache(scratch, 1 << 24).get(LongStream.range(0, data.rows()).toArray());
  }

  /** Returns a column's values, in the order of {@code id}. */
  private List<Object> column(Snapshot data, String name) {
    Batch rows = all(data);
    long[] ids = rows.tensor("id").toLongArray();
    return IntStream.range(0, ids.length)
        .boxed()
        .sorted(Comparator.comparing(row -> ids[row]))
        .<Object>map(rows.values(name, Object.class)::get)
        .toList();
  }
}
