package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.eventually;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.Snapshot;
import io.sparktensor.spark.Snapshots;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;
import org.apache.commons.io.FileUtils;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.function.FilterFunction;
import org.apache.spark.sql.DataFrameWriter;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.MetadataBuilder;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Snapshots, as Spark writes them and reads them back. */
class SnapshotWritingTest extends SparkSuite {
  private static final AtomicBoolean FIRST_ATTEMPT = new AtomicBoolean();

  @Override
  public SparkConf conf() {
    return super.conf()
        .setMaster("local[4,2]")
        .set("spark.sql.warehouse.dir", "target/warehouse-" + UUID.randomUUID());
  }

  private String path() {
    return scratch.resolve("a snapshot").toString();
  }

  private Dataset<Row> numbers(long from, long to) {
    return spark().range(from, to, 1, 3).selectExpr("id", "tensor(array(id, 1), array(2)) AS x");
  }

  private Dataset<Row> read() {
    return spark().read().format("tensor").load(path());
  }

  private static DataFrameWriter<Row> writer(Dataset<Row> data) {
    return data.write().format("tensor").option("format", "snapshot");
  }

  private static List<Long> ids(Dataset<Row> data) {
    return data.select("id").as(Encoders.LONG()).collectAsList();
  }

  private long blockFiles() throws IOException {
    try (Stream<Path> files = Files.walk(Path.of(path()))) {
      return files.filter(file -> file.toString().endsWith(".arrow")).count();
    }
  }

  @Test
  @Tag("line")
  void sparkReadsEveryColumnBackInItsOrderAndInParallel() {
    Dataset<Row> rows = GoldenSnapshotTest.everyType(spark());
    writer(rows).option("blockBytes", 1).save(path());
    assertThat(read().schema()).isEqualTo(rows.schema().asNullable());
    assertThat(read().collectAsList()).isEqualTo(rows.collectAsList());
    assertThat(read().rdd().getNumPartitions()).isEqualTo(4);
    assertThat(read().select("word", "id").where("id > 1").collectAsList())
        .isEqualTo(rows.select("word", "id").where("id > 1").collectAsList());
    assertThat(read().as("a").join(read().as("b"), "id").count()).isEqualTo(4);
    // Two folders are read by Spark's file source.
    Snapshots.write(rows, path() + "2", SaveMode.ErrorIfExists, 7);
    assertThat(spark().read().format("tensor").load(path(), path() + "2").collectAsList())
        .hasSize(8)
        .containsAll(rows.collectAsList());
  }

  /** Returns what a write syncs, in order, with a star for each name that it makes up. */
  private List<String> syncedBy(SaveMode mode) throws IOException {
    Path events = scratch.resolve(mode + ".jfr");
    try (Recording recording = new Recording()) {
      recording.enable("jdk.FileForce").withoutThreshold();
      recording.start();
      writer(numbers(0, 6)).mode(mode).save(path());
      recording.dump(events);
    }
    return RecordingFile.readAllEvents(events).stream()
        .sorted(Comparator.comparing(RecordedEvent::getStartTime))
        .map(event -> String.valueOf(event.getString("path")))
        .filter(file -> file.startsWith(path()))
        .map(file -> file.substring(path().length()).replaceAll("/[0-9a-f-]+", "/*"))
        .toList();
  }

  @Test
  void aWriteIsSyncedIfItCouldCostEarlierRows() throws IOException {
    assertThat(syncedBy(SaveMode.ErrorIfExists)).isEmpty();
    String block = "/_blocks/*/*.arrow";
    for (SaveMode mode : List.of(SaveMode.Overwrite, SaveMode.Append)) {
      assertThat(syncedBy(mode))
          .containsExactly(block, block, block, "/_blocks/*", "/_blocks", "", "");
    }
  }

  @Test
  @Tag("line")
  void sqlWritesAndReads() {
    numbers(0, 5).createOrReplaceTempView("numbers");
    spark()
        .sql(
            "INSERT OVERWRITE DIRECTORY '%s' USING tensor OPTIONS (format 'snapshot') SELECT * FROM numbers"
                .formatted(scratch.resolve("sql")));
    assertThat(ids(spark().sql("SELECT * FROM tensor.`%s`".formatted(scratch.resolve("sql")))))
        .containsExactly(0L, 1L, 2L, 3L, 4L);
    spark()
        .sql(
            "CREATE TABLE kept USING tensor OPTIONS (format 'snapshot') LOCATION '%s' AS SELECT * FROM numbers"
                .formatted(scratch.resolve("table")));
    assertThat(spark().table("kept").count()).isEqualTo(5);
    spark().sql("INSERT INTO kept SELECT id + 5, x FROM numbers");
    assertThat(ids(spark().table("kept"))).isEqualTo(ids(numbers(0, 10)));
    assertThat(Snapshot.open(scratch.resolve("table")).rows()).isEqualTo(10);
    spark().sql("DROP TABLE kept");
  }

  @Test
  @Tag("line")
  void eachModeDoesWhatItSays() throws IOException {
    Snapshot first = Snapshots.write(numbers(0, 6), path(), SaveMode.ErrorIfExists);
    assertRefused(() -> writer(numbers(0, 1)).save(path()), "already", "overwrite");
    writer(numbers(0, 1)).mode("ignore").save(path());
    writer(numbers(6, 9).select("x", "id")).mode("append").save(path());
    assertThat(ids(read())).isEqualTo(ids(numbers(0, 9)));
    assertThat(first.get(5).tensor("x")).isEqualTo(longs(5, 1).reshape(1, 2));
    assertRefused(
        () -> writer(numbers(0, 1).drop("x")).mode("append").save(path()), "append", "x:");
    assertRefused(
        () ->
            writer(numbers(0, 1).selectExpr("id", "tensor(array(id)) AS x"))
                .mode("append")
                .save(path()),
        "\"x\"",
        "int64[1]",
        "int64[2]");
    // From itself, which Spark's own overwrite would have deleted first.
    Dataset<Row> before = read();
    writer(before.where("id < 2")).mode("overwrite").save(path());
    assertThat(ids(read())).containsExactly(0L, 1L);
    assertThat(blockFiles()).isEqualTo(1);
    assertRefused(() -> first.get(5), "_blocks/", "is missing", "overwritten");
    assertRefused(before::collect, "_blocks/", "is missing");
  }

  @Test
  @Tag("line")
  void aFailedJobLeavesWhatWasThereAndARetriedTaskCountsOnce() throws IOException {
    Dataset<Row> failing = numbers(0, 90).where("assert_true(id != 80) IS NULL");
    assertThatThrownBy(() -> writer(failing).option("blockBytes", 100).save(path()));
    assertRefused(() -> Snapshots.open(spark(), path()), "no snapshot.json");
    FIRST_ATTEMPT.set(true);
    Dataset<Row> flaky =
        numbers(0, 90)
            .filter(
                (FilterFunction<Row>)
                    row -> {
                      if (row.getLong(0) == 80 && FIRST_ATTEMPT.getAndSet(false)) {
                        throw new IllegalStateException("once");
                      }
                      return true;
                    });
    eventually(() -> jsc().statusTracker().getActiveJobIds().length == 0);
    writer(flaky).option("blockBytes", 240).save(path());
    assertThat(FIRST_ATTEMPT).isFalse();
    assertThat(blockFiles()).isEqualTo(9);
    assertThatThrownBy(() -> writer(failing).mode("overwrite").save(path()));
    assertThat(ids(read())).isEqualTo(ids(numbers(0, 90)));
  }

  @Test
  @Tag("line")
  void anAppendAfterAWriteThatDiedInItsCommitLosesNothing() throws IOException {
    writer(numbers(0, 3)).save(path());
    Path manifest = Path.of(path(), "snapshot.json");
    Path staged =
        Path.of(path(), "_blocks").toFile().listFiles()[0].toPath().resolve("snapshot.json");
    Files.move(manifest, staged);
    assertRefused(() -> writer(numbers(3, 4)).mode("append").save(path()), "Move", "snapshot.json");
    Files.move(staged, manifest);
    assertThat(ids(read())).containsExactly(0L, 1L, 2L);
  }

  @Test
  @Tag("line")
  void anEmptyStagedManifestIsNotAdvisedIntoPlace() throws IOException {
    Path write = Files.createDirectories(Path.of(path(), "_blocks", UUID.randomUUID().toString()));
    Files.createFile(write.resolve("snapshot.json"));
    writer(numbers(0, 2)).save(path());
    assertThat(ids(read())).containsExactly(0L, 1L);
  }

  @Test
  @Tag("line")
  void aSnapshotFromTheFirstReleaseTakesAnAppend() throws IOException {
    FileUtils.copyDirectory(new File("src/test/snapshots/1/ids"), new File(path()));
    List<Long> expected = new ArrayList<>(ids(read()));
    writer(read().where("id = 7")).mode("append").save(path());
    expected.add(7L);
    assertThat(ids(read())).isEqualTo(expected);
  }

  @Test
  @Tag("line")
  void aWriteThatNamesNoFormatKeepsASnapshotOne() {
    writer(numbers(0, 2)).save(path());
    numbers(2, 3).write().format("tensor").mode("append").save(path());
    assertThat(Snapshot.open(Path.of(path())).rows()).isEqualTo(3);
    assertRefused(
        () -> writer(numbers(3, 4)).option("format", "parquet").mode("append").save(path()),
        "holds a snapshot");
    read().where("id > 0").write().format("tensor").mode("overwrite").save(path());
    assertThat(Snapshot.open(Path.of(path())).rows()).isEqualTo(2);
    assertThat(ids(read())).containsExactly(1L, 2L);
  }

  @Test
  @Tag("line")
  void anOverwriteFromItselfDoesNotLoseALaterAppend() {
    writer(numbers(0, 2)).save(path());
    Dataset<Row> compacted = read().coalesce(1);
    writer(numbers(2, 3)).mode("append").save(path());
    assertRefused(() -> writer(compacted).mode("overwrite").save(path()), "were appended");
    assertRefused(() -> Snapshots.write(compacted, path(), SaveMode.Overwrite), "were appended");
    assertThat(ids(read())).containsExactly(0L, 1L, 2L);
  }

  @Test
  @Tag("line")
  void aBlockWithOtherRowsThanItsManifestSaysIsNamed() throws IOException {
    writer(numbers(0, 250).coalesce(1)).save(path());
    Path manifest = Path.of(path(), "snapshot.json");
    Files.writeString(manifest, Files.readString(manifest).replace(":250,", ":240,"));
    assertRefused(read()::collect, "_blocks/", "250 rows", "240");
  }

  @Test
  @Tag("line")
  void noFileOfSomeoneElsesIsChanged() throws IOException {
    Path theirs = Files.createDirectories(scratch.resolve("theirs")).resolve("snapshot.json");
    Files.writeString(theirs, "{\"mine\": 1}");
    for (SaveMode mode : List.of(SaveMode.Overwrite, SaveMode.Append, SaveMode.ErrorIfExists)) {
      assertRefused(
          () -> Snapshots.write(numbers(0, 1), theirs.getParent().toString(), mode),
          "someone else's");
    }
    assertThat(theirs).hasContent("{\"mine\": 1}");
    assertThat(theirs.getParent().toFile().list()).containsExactly("snapshot.json");

    writer(numbers(0, 3)).save(path());
    Path blocks = Path.of(path(), "_blocks");
    List<Path> notes =
        List.of(
            blocks.toFile().listFiles()[0].toPath().resolve("notes.txt"),
            Files.createDirectory(blocks.resolve("mine")).resolve("notes.txt"),
            blocks.resolve("notes.txt"));
    for (Path note : notes) {
      Files.writeString(note, "mine");
    }
    writer(numbers(0, 1)).mode("overwrite").save(path());
    assertThat(notes).allMatch(Files::exists);
    assertThat(blockFiles()).isEqualTo(1);
  }

  @Test
  @Tag("line")
  void theBlocksOfAnotherWriteAreDeletedOnlyAfterAWeek() throws IOException {
    List<Path> blocks = new ArrayList<>();
    for (int days : new int[] {0, 8}) {
      Path write = Files.createDirectories(Path.of(path(), "_blocks", UUID.randomUUID() + ""));
      Path block = Files.createFile(write.resolve("00000-0-00000.arrow"));
      Files.setLastModifiedTime(block, FileTime.from(Instant.now().minus(Duration.ofDays(days))));
      blocks.add(block);
    }
    writer(numbers(0, 1)).save(path());
    assertThat(blocks.get(0)).exists();
    assertThat(blocks.get(1).getParent()).doesNotExist();
  }

  private Dataset<Row> labelled(String... classes) {
    Metadata names = new MetadataBuilder().putStringArray("sparktensor.classes", classes).build();
    return numbers(0, 2).withMetadata("id", names);
  }

  @Test
  @Tag("line")
  void classNamesComeBackAndAnAppendWithOthersIsRefused() {
    writer(labelled("cat", "dog")).option("shuffleSeed", 1).save(path());
    writer(labelled("cat", "dog")).mode("append").save(path());
    writer(numbers(0, 2)).mode("append").save(path());
    assertRefused(
        () -> writer(labelled("dog", "cat")).mode("append").save(path()),
        "\"id\"",
        "label 0 is \"dog\"",
        "\"cat\" in the snapshot");
    spark().sql("CREATE TABLE pets USING tensor LOCATION '%s'".formatted(path()));
    labelled("cat", "cow").createOrReplaceTempView("others");
    assertRefused(() -> spark().sql("INSERT INTO pets SELECT * FROM others"), "\"cow\"");
    spark().sql("DROP TABLE pets");
    assertThat(read().count()).isEqualTo(6);
    assertThat(read().schema().apply("id").metadata().getStringArray("sparktensor.classes"))
        .containsExactly("cat", "dog");
  }

  @Test
  @Tag("line")
  void aManifestSaysShuffledOnlyWhileAllRowsAreFromOneShuffle() {
    Path manifest = Path.of(path(), "snapshot.json");
    writer(numbers(0, 9)).option("shuffleSeed", 1).save(path());
    assertThat(manifest).content().contains("\"shuffled\":true");
    writer(numbers(0, 0)).mode("append").save(path());
    assertThat(manifest).content().contains("\"shuffled\":true");
    writer(numbers(9, 18)).option("shuffleSeed", 1).mode("append").save(path());
    assertThat(manifest).content().doesNotContain("shuffled");
    writer(numbers(0, 9)).option("shuffleSeed", 1).mode("overwrite").save(path());
    writer(numbers(0, 9)).mode("overwrite").save(path());
    assertThat(manifest).content().doesNotContain("shuffled");
  }

  @Test
  @Tag("line")
  void aSeedShufflesAllRowsTheSameWayEachTime() {
    List<List<Long>> orders = new ArrayList<>();
    for (int seed : new int[] {1, 1, 2}) {
      writer(numbers(0, 3000)).mode("overwrite").option("shuffleSeed", seed).save(path());
      orders.add(ids(read().where("tensor_sum(x) = id + 1")));
    }
    assertThat(orders.get(0)).isEqualTo(orders.get(1)).isNotEqualTo(orders.get(2));
    assertThat(orders.get(0).stream().sorted().toList()).isEqualTo(ids(numbers(0, 3000)));
    assertThat(orders.get(0).stream().limit(100).map(id -> id / 500).distinct()).hasSize(6);
  }

  @Test
  @Tag("line")
  void oneMachineShufflesWithoutSparksShuffleInTheSameOrder() {
    Dataset<Row> rows =
        numbers(0, 300)
            .selectExpr(
                "*",
                "IF(id % 7 = 0, NULL, tensor_as_ragged(sequence(0, id % 5))) AS bag",
                "IF(id = 150, NULL, repeat('é', CAST(id % 6 AS INT))) AS word",
                "named_struct('a', array(id, 1)) AS parts");
    int shuffles = sc().newShuffleId();
    Snapshots.write(rows, path(), SaveMode.Overwrite, 1);
    assertThat(sc().newShuffleId()).isEqualTo(shuffles + 1);
    List<Row> local = read().collectAsList();
    assertThat(local).containsExactlyInAnyOrderElementsOf(rows.collectAsList());
    assertThat(ids(read())).startsWith(200L, 127L, 60L, 173L, 278L, 92L);
    // Empty partitions at the end change no row's position, and are too many for a file each.
    Dataset<Row> none =
        spark().createDataFrame(jsc().parallelize(new ArrayList<Row>(), 200), rows.schema());
    Snapshots.write(rows.union(none), path(), SaveMode.Overwrite, 1);
    assertThat(sc().newShuffleId()).isEqualTo(shuffles + 3);
    assertThat(read().collectAsList()).isEqualTo(local);
  }

  @Test
  @Tag("line")
  void aShuffleCountsARetriedTaskOnceAndLeavesNoFiles() {
    // Rows of 1 MiB, so that the attempt has sent some before it fails.
    Dataset<Row> large = spark().range(0, 24, 1, 2).selectExpr("id", "space(1048576) AS text");
    Snapshots.write(large, path(), SaveMode.Overwrite, 1);
    List<Long> expected = ids(read());
    FIRST_ATTEMPT.set(true);
    Dataset<Row> flaky =
        large.filter(
            (FilterFunction<Row>)
                row -> {
                  if (row.getLong(0) == 23 && FIRST_ATTEMPT.getAndSet(false)) {
                    throw new IllegalStateException("once");
                  }
                  return true;
                });
    Snapshots.write(flaky, path(), SaveMode.Overwrite, 1);
    assertThat(FIRST_ATTEMPT).isFalse();
    Dataset<Row> failing = large.where("assert_true(id != 23) IS NULL");
    assertThatThrownBy(() -> Snapshots.write(failing, path(), SaveMode.Overwrite, 1));
    assertThat(ids(read())).isEqualTo(expected).hasSize(24);
    eventually(
        () ->
            Stream.of(SparkEnv.get().blockManager().diskBlockManager().localDirs())
                .flatMap(disk -> Stream.of(disk.listFiles()))
                .flatMap(folder -> Stream.of(folder.list()))
                .noneMatch(name -> name.startsWith("temp_local")));
  }

  @Test
  @Tag("line")
  void aLocalBlockHasThePermissionsThatHadoopGives() throws IOException {
    writer(numbers(0, 1)).save(path());
    try (Stream<Path> files = Files.walk(Path.of(path()))) {
      Path block = files.filter(file -> file.toString().endsWith(".arrow")).findAny().orElseThrow();
      assertThat(Files.getPosixFilePermissions(block.getParent()))
          .isEqualTo(PosixFilePermissions.fromString("rwxr-xr-x"));
      assertThat(Files.getPosixFilePermissions(block))
          .isEqualTo(Files.getPosixFilePermissions(Path.of(path(), "snapshot.json")));
    }
  }

  @Test
  @Tag("line")
  void whatMakesNoSnapshotIsRefused() throws IOException {
    Snapshots.write(numbers(0, 0), path(), SaveMode.Overwrite);
    assertThat(read().count()).isZero();
    assertThat(hinted(read(), "x")).isEqualTo("fixed int64[2]");
    for (int partitions : new int[] {1, 2}) {
      Dataset<Row> mixed =
          spark()
              .range(0, 2, 1, partitions)
              .selectExpr("tensor_as_fixed(tensor_as_ragged(sequence(0, id))) AS x");
      assertRefused(
          () -> Snapshots.write(mixed, path(), SaveMode.Overwrite),
          "\"x\"",
          "int64[1]",
          "int64[2]");
    }
    assertRefused(
        () -> writer(numbers(0, 1)).partitionBy("id").save(path() + "2"), "no partitions");
    Files.writeString(scratch.resolve("notes.txt"), "mine");
    assertRefused(
        () -> Snapshots.write(numbers(0, 1), scratch.toString(), SaveMode.Overwrite),
        "is no snapshot");
    assertThat(scratch.resolve("notes.txt")).exists();
  }
}
