package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.Batch;
import io.sparktensor.TensorFunction;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.metadata.BlockMetaData;
import org.apache.parquet.hadoop.metadata.ColumnChunkMetaData;
import org.apache.parquet.hadoop.metadata.ParquetMetadata;
import org.apache.parquet.hadoop.util.HadoopInputFile;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.DataFrameWriter;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.Metadata;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Parquet files that are written from a batch UDF's columns, beside those of Spark's writer. */
@Tag("line")
class ColumnarWriteTest extends SparkSuite {
  private static final String SETTING = "spark.tensor.columnarWrites";
  private static final String MODEL = "writer.model.name";

  private interface Writer extends Function<Dataset<Row>, DataFrameWriter<Row>> {}

  @Override
  public SparkConf conf() {
    return withoutCodegen(super.conf());
  }

  @AfterEach
  void defaults() {
    spark().conf().unset(SETTING);
  }

  private static Dataset<Row> mapped(Dataset<Row> frame, TensorFunction<Batch, Batch> function) {
    return TensorMapper.of(frame).batchSize(64).schema(frame.schema()).mapBatches(function);
  }

  private Dataset<Row> rows(String... more) {
    List<String> columns =
        new ArrayList<>(
            List.of(
                "id",
                "tensor(array(hash(id), -id, 7, id % 3), array(2, 2), 'float32') AS x",
                "if(id % 11 = 0 OR id < 70, null, tensor_as_ragged(sequence(0, id % 40))) AS bag",
                "if(id % 5 = 0, null, 'é' || id % 9) AS word",
                "if(id % 6 = 0, null, binary(string(id))) AS bytes",
                "if(id % 13 = 0, null, id % 2 = 0) AS even",
                "tinyint(id % 200 - 100) AS tiny",
                "smallint(-id) AS small",
                "if(id % 2 = 0, null, hash(id)) AS number",
                "float(id / 3) AS single",
                "if(id = 400, double('NaN'), -id / 7) AS wide"));
    columns.addAll(List.of(more));
    return mapped(
        spark().range(0, 600, 1, 2).selectExpr(columns.toArray(String[]::new)), batch -> batch);
  }

  private Path write(Dataset<Row> frame, Writer writer, boolean columnar) {
    spark().conf().set(SETTING, columnar);
    Path folder = scratch.resolve(UUID.randomUUID().toString());
    writer.apply(frame).parquet(folder.toString());
    return folder;
  }

  private static List<Path> files(Path folder) throws IOException {
    try (Stream<Path> files = Files.walk(folder)) {
      return files.filter(file -> file.toString().endsWith(".parquet")).sorted().toList();
    }
  }

  private static ParquetFileReader open(Path file) throws IOException {
    return ParquetFileReader.open(
        HadoopInputFile.fromPath(new org.apache.hadoop.fs.Path(file.toUri()), new Configuration()));
  }

  private static List<ParquetMetadata> footers(Path folder) throws IOException {
    List<ParquetMetadata> footers = new ArrayList<>();
    for (Path file : files(folder)) {
      try (ParquetFileReader reader = open(file)) {
        footers.add(reader.getFooter());
      }
    }
    return footers;
  }

  private static boolean isColumnar(ParquetMetadata footer) {
    return "spark-tensor".equals(footer.getFileMetaData().getKeyValueMetaData().get(MODEL));
  }

  /** Returns all that a footer says, but for offsets and sizes. */
  private static List<Object> contents(ParquetMetadata footer) {
    Map<String, String> metadata = new HashMap<>(footer.getFileMetaData().getKeyValueMetaData());
    metadata.remove(MODEL);
    List<Object> facts = new ArrayList<>(List.of(footer.getFileMetaData().getSchema(), metadata));
    for (BlockMetaData group : footer.getBlocks()) {
      for (ColumnChunkMetaData chunk : group.getColumns()) {
        facts.add(
            List.of(
                chunk.getPath(),
                chunk.getValueCount(),
                chunk.getCodec(),
                chunk.getEncodings(),
                chunk.getStatistics().toString(),
                chunk.getColumnIndexReference() != null,
                chunk.getOffsetIndexReference() != null));
      }
    }
    return facts;
  }

  private List<Row> read(Path folder) {
    return spark()
        .read()
        .option("parquet.page.verify-checksum.enabled", true)
        .parquet(folder.toString())
        .orderBy("id")
        .collectAsList();
  }

  private void assertAsSparkWrites(Dataset<Row> frame, Writer writer, boolean columnar)
      throws IOException {
    Path ours = write(frame, writer, true);
    Path sparks = write(frame, writer, false);
    assertThat(footers(ours)).isNotEmpty().allMatch(footer -> isColumnar(footer) == columnar);
    assertThat(footers(sparks)).noneMatch(ColumnarWriteTest::isColumnar);
    assertThat(footers(ours).stream().map(ColumnarWriteTest::contents).toList())
        .isEqualTo(footers(sparks).stream().map(ColumnarWriteTest::contents).toList());
    assertThat(read(ours)).isEqualTo(read(sparks));
  }

  private static DataFrameWriter<Row> smallPages(Dataset<Row> frame) {
    return frame
        .write()
        .option("parquet.enable.dictionary", false)
        .option("parquet.page.size", 200)
        .option("parquet.page.row.count.limit", 50);
  }

  @Test
  void filesSayAndHoldWhatSparksDo() throws IOException {
    Dataset<Row> rows = rows();
    assertAsSparkWrites(rows, Dataset::write, true);
    assertAsSparkWrites(rows, Tensors::writer, true);
    assertAsSparkWrites(rows, frame -> smallPages(frame).option("compression", "zstd"), true);
    assertAsSparkWrites(rows, frame -> smallPages(frame).option("maxRecordsPerFile", 127), true);
    assertAsSparkWrites(
        rows.selectExpr("bag AS renamed", "id", "bag"), ColumnarWriteTest::smallPages, true);
  }

  @Test
  void zerosLongValuesAndFieldIdsAreAsSparks() throws IOException {
    Dataset<Row> rows =
        rows(
                "if(id % 2 = 0, double('-0.0'), 0d) AS zero",
                "float('NaN') AS nan",
                "repeat(chr(id % 256), 5000) AS text",
                "tensor(array(id % 256), array(1), 'uint8') AS level")
            .withMetadata("id", Metadata.fromJson("{\"parquet.field.id\": 7}"));
    Writer truncating = frame -> smallPages(frame).option("parquet.statistics.truncate.length", 9);
    assertAsSparkWrites(rows, truncating, true);
  }

  @Test
  void filesHaveHadoopsPermissions() throws IOException {
    Writer closed =
        frame ->
            frame
                .write()
                .option("fs.file.impl.disable.cache", true)
                .option("fs.permissions.umask-mode", "027");
    Path folder = write(rows(), closed, true);
    assertThat(footers(folder)).isNotEmpty().allMatch(ColumnarWriteTest::isColumnar);
    for (Path file : files(folder)) {
      assertThat(Files.getPosixFilePermissions(file))
          .isEqualTo(PosixFilePermissions.fromString("rw-r-----"));
    }
  }

  @Test
  void aCatalogTableGetsItsColumnsByPosition() throws IOException {
    Path folder = scratch.resolve("table");
    Dataset<Row> rows = rows();
    rows.selectExpr("id", "word", "x").write().option("path", "" + folder).saveAsTable("columnar");
    try {
      rows.selectExpr("id AS word", "word AS id", "x").write().insertInto("columnar");
      assertThat(footers(folder)).hasSize(4).allMatch(ColumnarWriteTest::isColumnar);
      Dataset<Row> once = rows.select("id", "word", "x");
      assertThat(spark().table("columnar").orderBy("id").collectAsList())
          .isEqualTo(once.union(once).orderBy("id").collectAsList());
    } finally {
      spark().sql("DROP TABLE columnar");
    }
  }

  @Test
  void sparkWritesWhatColumnsDoNotServe() throws IOException {
    assertAsSparkWrites(rows("timestamp_micros(id) AS time"), Dataset::write, false);
    assertAsSparkWrites(rows().where("id % 3 = 0"), Dataset::write, false);
    assertAsSparkWrites(rows(), frame -> frame.write().partitionBy("even"), false);
    assertAsSparkWrites(
        rows(), frame -> frame.write().option("parquet.bloom.filter.enabled#id", true), false);
    assertAsSparkWrites(mapped(rows(), batch -> batch.slice(0, 0)), Dataset::write, false);
  }

  @Test
  void rowGroupsKeepToTheirSizeAndPagesCanBeSkipped() throws IOException {
    Dataset<Row> rows = mapped(rows().repartition(2), batch -> batch);
    Path folder = write(rows, frame -> smallPages(frame).option("parquet.block.size", 8000), true);
    for (ParquetMetadata footer : footers(folder)) {
      assertThat(isColumnar(footer)).isTrue();
      assertThat(footer.getBlocks())
          .hasSizeGreaterThan(2)
          .allMatch(group -> group.getCompressedSize() < 9000);
    }
    List<Row> expected = rows.orderBy("id").collectAsList();
    Dataset<Row> stored = spark().read().parquet(folder.toString());
    assertThat(stored.where("id = 333").collectAsList()).containsExactly(expected.get(333));
    assertThat(stored.where("bag IS NULL").orderBy("id").collectAsList())
        .isEqualTo(expected.stream().filter(row -> row.isNullAt(2)).toList());
    assertThat(mapped(stored, batch -> batch).orderBy("id").collectAsList()).isEqualTo(expected);
  }

  @Test
  void aDamagedPageFailsItsChecksum() throws IOException {
    Writer plain =
        frame ->
            frame.write().option("parquet.enable.dictionary", false).option("compression", "none");
    Path folder = write(rows(), plain, true);
    assertThat(footers(folder)).allMatch(ColumnarWriteTest::isColumnar);
    ColumnChunkMetaData cells = footers(folder).get(0).getBlocks().get(0).getColumns().get(1);
    Path file = files(folder).get(0);
    byte[] bytes = Files.readAllBytes(file);
    bytes[(int) (cells.getStartingPos() + cells.getTotalSize() - 1)] ^= 1;
    Files.write(file, bytes);
    Files.delete(file.resolveSibling("." + file.getFileName() + ".crc"));
    assertThatThrownBy(() -> read(folder)).hasStackTraceContaining("checksum");
  }

  @Test
  void saveModesHoldAndAFailedJobCommitsNothing() throws IOException {
    Path folder = write(rows(), Dataset::write, true);
    String path = folder.toString();
    assertThatThrownBy(() -> rows().write().parquet(path)).hasMessageContaining("already exists");
    rows().write().mode("append").parquet(path);
    Dataset<Row> failing =
        mapped(
            rows(),
            batch -> {
              if (batch.tensor("id").toLongArray()[0] > 400) {
                throw new IllegalStateException("The function gave up.");
              }
              return batch;
            });
    assertThatThrownBy(() -> failing.write().mode("append").parquet(path))
        .hasStackTraceContaining("gave up");
    nothingLeaks();
    assertThat(read(folder)).hasSize(1200);
    rows().write().mode("overwrite").parquet(path);
    assertThat(footers(folder)).hasSize(2).allMatch(ColumnarWriteTest::isColumnar);
    assertThat(read(folder)).hasSize(600);
  }
}
