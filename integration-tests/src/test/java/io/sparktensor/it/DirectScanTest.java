package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.apache.spark.sql.functions.lit;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.Batch;
import io.sparktensor.LoaderState;
import io.sparktensor.LoaderStats;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatches;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.DataFrameWriter;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The direct scan against Spark's own reader. A state has a hash of every value of the rows. */
@Tag("line")
class DirectScanTest extends SparkSuite {
  private static final String DIRECT = "a direct scan";

  @Override
  public SparkConf conf() {
    return withDelta(super.conf());
  }

  private Dataset<Row> rows() {
    return spark()
        .range(0, 3000, 1, 2)
        .selectExpr(
            "id",
            "if(id % 7 = 0, NULL, id % 3 = 0) AS flag",
            "cast(id % 200 - 100 AS tinyint) AS tiny",
            "if(id % 5 = 0, NULL, cast(-id AS smallint)) AS small",
            "cast(-id * 1000 AS int) AS number",
            "cast(-id / 3 AS float) AS single",
            "if(id % 11 = 0, double('NaN'), id / 7) AS wide",
            "if(id % 13 = 0, NULL, repeat('é', id % 9)) AS word",
            "cast(cast(id * id AS string) AS binary) AS bytes",
            "if(id % 17 = 0, NULL, transform(array_repeat(id, int(id % 150)), (v, i) -> if((v + i) % 97 = 0, NULL, v * i))) AS longs",
            "array_repeat(cast(-id % 100 AS tinyint), int(id % 10)) AS tinies",
            "array(id % 2 = 0, NULL, true) AS flags",
            "array(float(id), 0.5F) AS floats",
            "tensor(array(id, 1, 2, 3), array(2, 2), 'int16') AS x",
            "if(id % 19 = 0, NULL, tensor_as_ragged(tensor(array_repeat(id, int(id % 40))))) AS r",
            "cast(id % 3 AS int) AS part");
  }

  private record Pass(String state, long rows, long scanned, String route) {}

  private static Pass pass(Dataset<Row> table) {
    TorchLoader loader = TorchLoader.of(table).batchSize(500).collate(Batch::rows);
    try (TorchBatches batches = loader.iterator()) {
      batches.forEach(batch -> {});
      LoaderStats stats = loader.stats();
      long scanned =
          stats.stages().stream()
              .filter(stage -> stage.name().equals("scan"))
              .mapToLong(LoaderStats.Stage::rows)
              .sum();
      return new Pass(
          batches.state().toString(), stats.stage("collate").rows(), scanned, stats.route());
    }
  }

  /** Returns the pass with the scan allowed, having held it equal to one without. */
  private Pass compared(Dataset<Row> table) {
    Pass direct = pass(table);
    spark().conf().set("spark.tensor.directScan", false);
    Pass plain = pass(table);
    spark().conf().unset("spark.tensor.directScan");
    assertThat(plain.scanned()).isZero();
    assertThat(direct.state()).isEqualTo(plain.state());
    assertThat(direct.rows()).isEqualTo(table.count());
    return direct;
  }

  private void assertDirect(Dataset<Row> table) {
    Pass direct = compared(table);
    assertThat(direct.route()).isEqualTo(DIRECT);
    assertThat(direct.scanned()).isEqualTo(direct.rows()).isPositive();
  }

  @ParameterizedTest
  @CsvSource({"none,v1,false", "snappy,v1,true", "zstd,v2,true", "gzip,v2,false", "lz4,v1,false"})
  void everyTypeAndEncodingGivesSparksBytes(String codec, String version, boolean dictionary) {
    rows()
        .write()
        .mode("overwrite")
        .option("compression", codec)
        .option("parquet.writer.version", version)
        .option("parquet.enable.dictionary", dictionary)
        .option("parquet.page.size", 2000)
        .option("parquet.block.size", 200_000)
        .parquet(scratch.toString());
    Dataset<Row> table = spark().read().parquet(scratch.toString());
    assertDirect(table);
    assertDirect(table.where("id % 400 > 350 AND (word IS NULL OR size(longs) > 3)"));
    assertDirect(
        table
            .where("tensor_size(r) > 30")
            .select(col("x").as("y"), col("id"), col("id").as("again")));
    assertDirect(spark().read().format("tensor").load(scratch.toString()));
  }

  @Test
  void splitsAndFoldersKeepTheirRows() {
    rows()
        .withColumn("day", expr("if(id % 2 = 0, NULL, date'2020-02-29')"))
        .withColumn("site", expr("'a b'"))
        .write()
        .mode("overwrite")
        .option("parquet.block.size", 20_000)
        .partitionBy("part", "day", "site")
        .parquet(scratch.toString());
    spark().conf().set("spark.sql.files.maxPartitionBytes", 30_000);
    Dataset<Row> table = spark().read().parquet(scratch.toString());
    assertDirect(table);
    assertDirect(table.where("part = 1 AND id > part + 100"));
    spark().conf().unset("spark.sql.files.maxPartitionBytes");
  }

  @Test
  void forAStateOfVersion1ItRebuildsTheVeryBytesOfSparksRows() {
    rows()
        .withColumn("day", expr("date'2020-02-29'"))
        .write()
        .mode("overwrite")
        .partitionBy("part", "day")
        .parquet(scratch.toString());
    TorchLoader loader =
        TorchLoader.of(spark().read().parquet(scratch.toString()).where("id % 4 > 0"))
            .collate(Batch::rows);
    String start;
    try (TorchBatches batches = loader.iterator()) {
      start = batches.state().toString().replace("\"version\":2", "\"version\":1");
    }
    List<String> ends = new ArrayList<>();
    for (boolean direct : List.of(false, true)) {
      spark().conf().set("spark.tensor.directScan", direct);
      try (TorchBatches batches = loader.resume(LoaderState.parse(start)).iterator()) {
        batches.forEach(batch -> {});
        assertThat(batches.stats().route().equals(DIRECT)).isEqualTo(direct);
        ends.add(batches.state().toString());
      }
    }
    assertThat(ends.get(1)).isEqualTo(ends.get(0)).contains("\"version\":1", "first 2250 rows");
  }

  @Test
  void aFolderWinsOverAFileColumnHoweverItIsSpelled() {
    spark().sql("SELECT 7L AS id, 5 AS Part").write().parquet(scratch + "/part=1");
    Dataset<Row> table = spark().read().parquet(scratch.toString()).select("Part", "ID");
    assertDirect(table);
    assertThat(tensors(TorchLoader.of(table), "Part")).containsExactly(Tensor.of(new int[] {1}));
  }

  @Test
  void rowGroupsAreSkippedByTheirStatisticsAndNoNaNIsLost() {
    // Four files of one row group each. The first has NaNs and the last nulls, among its numbers.
    Dataset<Row> rows =
        spark()
            .range(0, 400, 1, 4)
            .selectExpr(
                "id",
                "if(id = 5, double('NaN'), id) AS d",
                "cast(if(id = 6, double('NaN'), -id) AS float) AS f",
                "if(id > 390, NULL, cast(id - 100 AS smallint)) AS small",
                "concat(if(id < 300, 'a', 'é'), id) AS word");
    Dataset<Row> table = throughParquet(rows);
    Map<String, Boolean> skips = new LinkedHashMap<>();
    Stream.of(
            "id = 150",
            "id > 299",
            "99 >= id",
            "id IN (1, 399)",
            "small < 0",
            "small IS NULL",
            "word > 'b'",
            "d > 350 AND id != 3 AND id >= 100",
            "id < 5 OR id > 395",
            "f < -350 AND id > 99",
            "d = 150 AND id < 300")
        .forEach(condition -> skips.put(condition, true));
    Stream.of(
            "d > 350",
            "f >= 0",
            "d = double('NaN') OR d = 1",
            "id % 100 = 1",
            "small IS NOT NULL",
            "NOT id < 0")
        .forEach(condition -> skips.put(condition, false));
    skips.forEach(
        (condition, skipping) -> {
          TorchLoader loader = TorchLoader.of(table.where(condition).select("id"));
          assertThat(WorkersTest.read(loader.iterator()).stream().flatMap(List::stream))
              .as(condition)
              .containsExactlyInAnyOrderElementsOf(
                  rows.where(condition).select("id").as(Encoders.LONG()).collectAsList());
          if (skipping) {
            long read = loader.stats().stage("scan").bytes();
            spark().conf().set("spark.sql.parquet.filterPushdown", false);
            WorkersTest.read(loader.iterator());
            spark().conf().unset("spark.sql.parquet.filterPushdown");
            assertThat(read).as(condition).isLessThan(loader.stats().stage("scan").bytes());
          }
        });
  }

  @Test
  void oneConditionGuardsTheNext() {
    spark()
        .udf()
        .register("letters", (UDF1<String, Integer>) String::length, DataTypes.IntegerType);
    Dataset<Row> table = throughParquet(rows().select("id", "word", "part"));
    assertDirect(table.where("part != 0 AND id / part > 1 AND id / part < 500"));
    assertDirect(table.where("letters(word) > 1 AND word IS NOT NULL"));
  }

  @Test
  void pagesWithNoChecksumAreHeldToHadoops() throws IOException {
    Path file =
        onlyFile(
            Tensors.writer(noise(200))
                .option("parquet.page.write-checksum.enabled", false)
                .mode("overwrite"));
    assertDirect(spark().read().parquet(file.toString()));
    flipABit(file);
    assertThatThrownBy(() -> pass(spark().read().parquet(file.toString())))
        .hasStackTraceContaining("ChecksumException");
  }

  private static void flipABit(Path file) throws IOException {
    byte[] bytes = Files.readAllBytes(file);
    bytes[bytes.length / 2] ^= 1;
    Files.write(file, bytes);
  }

  @Test
  void anyOtherPlanOrFileIsLeftToSpark() {
    Dataset<Row> table = throughParquet(rows().select("id", "x"));
    assertThat(compared(table.withColumn("id", expr("id + 1"))).route())
        .contains("\"id\" is computed");
    assertThat(compared(table.where("rand(1) > 0.5")).route()).contains("random");
    assertThat(compared(throughParquet(spark().sql("SELECT 1.5 AS price"))).route())
        .contains("\"price\" is decimal");
    assertThat(compared(table.cache()).scanned()).isZero();
    table.unpersist();

    String path = scratch.resolve("grown").toString();
    spark().range(0, 10, 1, 1).write().parquet(path);
    spark().range(0, 20, 1, 1).withColumn("more", lit(1)).write().mode("append").parquet(path);
    assertThat(compared(spark().read().option("mergeSchema", true).parquet(path)).scanned())
        .isEqualTo(20);
  }

  @Test
  void deltaGivesOnlyItsLiveRowsUnderTheirPresentNames() {
    String table = "delta.`" + scratch + "`";
    rows().select("id", "number", "x", "r").write().format("delta").save(scratch.toString());
    spark().sql("DELETE FROM " + table + " WHERE id < 10");
    assertDirect(spark().table(table));

    spark()
        .sql("ALTER TABLE " + table + " SET TBLPROPERTIES ('delta.enableDeletionVectors' = true)");
    spark().sql("DELETE FROM " + table + " WHERE id % 2 = 0");
    assertThat(compared(spark().table(table)).rows()).isEqualTo(1495);

    String mapped = "delta.`" + scratch.resolve("mapped") + "`";
    spark().sql("CREATE TABLE " + mapped + " USING delta AS SELECT 1 AS a, 2 AS b");
    spark()
        .sql("ALTER TABLE " + mapped + " SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')");
    spark().sql("ALTER TABLE " + mapped + " DROP COLUMN a");
    spark().sql("ALTER TABLE " + mapped + " RENAME COLUMN b TO a");
    assertThat(tensors(TorchLoader.of(spark().table(mapped)), "a"))
        .containsExactly(Tensor.of(new int[] {2}));
  }

  @Test
  void aFlippedBitIsRefusedWithItsFileAndColumn() throws IOException {
    Path file = onlyFile(Tensors.writer(noise(200)).mode("overwrite"));
    flipABit(file);
    Files.delete(file.resolveSibling("." + file.getFileName() + ".crc"));
    assertRefused(
        () -> pass(spark().read().parquet(file.toString())),
        file.getFileName().toString(),
        "\"x\"",
        "checksum");
  }

  @Test
  void theWriterCompressesOnlyWhereThatPays() throws IOException {
    assertThat(onlyFile(Tensors.writer(noise(200)).mode("overwrite")).toString())
        .doesNotContain("snappy");
    assertThat(column(spark().read().parquet(scratch.toString()), "x"))
        .isEqualTo(column(noise(200), "x"));
    assertThat(
            onlyFile(
                    Tensors.writer(Tensors.range(spark(), 200, 1000).coalesce(1)).mode("overwrite"))
                .toString())
        .contains("snappy");
  }

  private Dataset<Row> noise(int rows) {
    Random random = new Random(0);
    return table(
        "x",
        TensorKind.FIXED,
        Stream.generate(() -> longs(random.longs(100).toArray()))
            .limit(rows)
            .toArray(Tensor[]::new));
  }

  private Path onlyFile(DataFrameWriter<Row> writer) throws IOException {
    writer.parquet(scratch.toString());
    try (Stream<Path> files = Files.list(scratch)) {
      return files.filter(file -> file.toString().endsWith(".parquet")).findFirst().orElseThrow();
    }
  }
}
