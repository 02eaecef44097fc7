package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.testing.Python;
import io.sparktensor.testing.TestFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.DataFrameReader;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.functions;
import org.assertj.core.api.SoftAssertions;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FileReadingTest extends SparkSuite {
  static final Path FIXTURES = TestFiles.FIXTURES;
  private static final String SPLIT_BYTES = "spark.sql.files.maxPartitionBytes";

  @TempDir static Path relatives;

  @BeforeAll
  static void writeRelatives() throws Exception {
    Python.run("file_cases.py", relatives);
  }

  @AfterEach
  void wholeFilesAgain() {
    spark().conf().unset(SPLIT_BYTES);
  }

  private DataFrameReader reader() {
    return spark().read().format("tensor");
  }

  private void checkFolder(Path folder, int least, int splits) throws IOException {
    JsonNode files = new ObjectMapper().readTree(folder.resolve("expected.json").toFile());
    assertThat(files.size()).isGreaterThanOrEqualTo(least);
    SoftAssertions softly = new SoftAssertions();
    for (Map.Entry<String, JsonNode> file : files.properties()) {
      String name = file.getKey();
      String path = folder.resolve(name).toString();
      spark().conf().set(SPLIT_BYTES, Files.size(Path.of(path)) / splits + 1);
      JsonNode entry = file.getValue();
      if (entry.has("refused")) {
        String cause =
            folder.equals(FIXTURES)
                ? (name.contains("object") ? "never loaded" : "header promises")
                : entry.get("refused").asText();
        softly.check(() -> assertRefused(() -> reader().load(path).collect(), name, cause));
      } else {
        softly
            .assertThatCode(
                () -> {
                  Dataset<Row> frame = reader().load(path);
                  Listing.assertMatches(name, frame, entry.get("columns"));
                  assertThat(frame.count())
                      .isEqualTo(entry.get("columns").elements().next().get("rows").size());
                })
            .as(name)
            .doesNotThrowAnyException();
      }
    }
    softly.assertAll();
  }

  @Test
  @Tag("line")
  void everyFixtureReadsAsExpected() throws IOException {
    checkFolder(FIXTURES, 27, 1);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 5})
  @Tag("line")
  void soDoTheirRelativesWholeAndInSplits(int splits) throws IOException {
    checkFolder(relatives, 35, splits);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "V1.NPY",
        "stored.npz",
        "all.safetensors",
        "None.arrow",
        "zstd.arrows",
        "default.parquet"
      })
  @Tag("line")
  void aFileIsSharedByTasks(String name) throws IOException {
    spark().conf().set(SPLIT_BYTES, Files.size(relatives.resolve(name)) / 4);
    assertThat(
            reader()
                .load(relatives.resolve(name).toString())
                .select(functions.spark_partition_id())
                .distinct()
                .count())
        .isGreaterThan(1);
  }

  @Test
  @Tag("line")
  void onlyTheSelectedColumnsAreRead() {
    for (String name : List.of("nul.arrow", "nul.parquet")) {
      assertThat(reader().load(relatives.resolve(name).toString()).count()).isOne();
    }
    Dataset<Row> some =
        reader()
            .load(relatives.resolve("default.parquet").toString())
            .where("u8 = 255")
            .select("int8_fixed");
    assertThat(some.queryExecution().executedPlan().toString())
        .contains("ReadSchema: struct<u8:smallint,int8_fixed:");
    assertThat(some.collectAsList()).hasSize(10);
  }

  @Test
  @Tag("line")
  void optionsChooseArraysFormatsAndRows() throws IOException {
    String splits = relatives.resolve("splits.npz").toString();
    assertThat(reader().option("columns", " test ").load(splits).count()).isEqualTo(2);
    assertThat(reader().option("wholeFile", true).load(splits).collectAsList())
        .containsExactly(
            RowFactory.create(Tensor.zeros(DType.FLOAT64, 3), Tensor.zeros(DType.FLOAT64, 2)));
    assertRefused(
        () -> reader().option("columns", "tset").load(splits), "\"tset\"", "[train, test]");
    assertRefused(() -> reader().option("format", "hdf5").load(splits), "hdf5", "safetensors");
    assertRefused(() -> reader().option("ragged", "yes").load(splits), "ragged", "true or false");

    String bare =
        Files.copy(FIXTURES.resolve("npy_int8.npy"), scratch.resolve("with space")).toString();
    assertRefused(() -> reader().load(bare), "with space", "option format");
    assertRefused(
        () -> reader().option("format", "arrow").load(bare), "does not start as an Arrow");
    assertThat(reader().option("FORMAT", "NPY").load(bare).count()).isEqualTo(3);
    assertThat(
            spark()
                .sql("SELECT * FROM tensor.`" + FIXTURES.toAbsolutePath() + "/ray_v2.parquet`")
                .count())
        .isEqualTo(5);
  }

  @Test
  @Tag("line")
  void filesMustAgreeWithTheFirstUnlessTheyAreReadAsRagged() {
    String[] shapes = {FIXTURES + "/npy_float32.npy", FIXTURES + "/npy_fortran.npy"};
    assertRefused(
        () -> reader().schema("t array<float>").load(FIXTURES + "/ray_v1.parquet").collect(),
        "fixed float32[2,3] here");
    assertRefused(
        () -> reader().load(shapes).count(),
        "npy_fortran.npy",
        "float32[2,4]",
        "float32[2,2]",
        "ragged");
    assertThat(described(reader().option("ragged", true).load(shapes), "value"))
        .isEqualTo("ragged float32[2,?]");
    assertRefused(
        () ->
            reader().option("ragged", true).load(shapes[0], FIXTURES + "/npy_int32.npy").collect(),
        "npy_int32.npy",
        "cast");
    assertRefused(
        () -> reader().load(FIXTURES + "/ray_v1.parquet", shapes[0]).collect(),
        "no column \"value\"");
  }

  @Test
  @Tag("line")
  void sparksPathAndCorruptFileOptionsApply() throws IOException {
    Path first = Files.createDirectories(scratch.resolve("day=1"));
    Path second = Files.createDirectories(scratch.resolve("day=2"));
    Files.copy(FIXTURES.resolve("npy_truncated.npy"), first.resolve("a.npy"));
    Files.copy(FIXTURES.resolve("npy_int8.npy"), first.resolve("b.npy"));
    Files.copy(FIXTURES.resolve("npy_int8.npy"), second.resolve("c.npy"));
    Files.writeString(second.resolve("README.md"), "notes");
    assertRefused(() -> reader().load(scratch.toString()), "a.npy");
    assertThat(
            reader()
                .option("pathGlobFilter", "[bc].npy")
                .load(scratch.toString())
                .where("day = 2")
                .count())
        .isEqualTo(3);
    Dataset<Row> lenient = reader().option("ignoreCorruptFiles", true).load(scratch.toString());
    assertThat(lenient.select("day", "_metadata.file_name").distinct().collectAsList())
        .containsExactlyInAnyOrder(RowFactory.create(1, "b.npy"), RowFactory.create(2, "c.npy"));

    String[] both = {first + "/b.npy", second + "/c.npy"};
    Dataset<Row> strict = reader().option("ignoreCorruptFiles", true).load(both);
    Dataset<Row> forgiving = reader().option("ignoreMissingFiles", true).load(both);
    Files.delete(second.resolve("c.npy"));
    assertThat(forgiving.count()).isEqualTo(3);
    assertThatThrownBy(strict::count).hasStackTraceContaining("c.npy");
    Files.copy(FIXTURES.resolve("npy_int16.npy"), second.resolve("c.npy"));
    assertRefused(forgiving::count, "c.npy", "when it was listed");
  }

  @ParameterizedTest
  @ValueSource(strings = {"v1", "v2"})
  @Tag("line")
  void readsTheCellsThatSparksOwnParquetWrites(String version) {
    Tensor[] rows = new Tensor[3000];
    Arrays.setAll(
        rows, i -> i % 5 == 0 ? null : Tensor.full(DType.INT16, i < 1500 ? 1 : i, i % 3, 2));
    table("x", TensorKind.RAGGED, rows)
        .write()
        .option("parquet.writer.version", version)
        .option("parquet.page.size", 512)
        .option("parquet.dictionary.page.size", 512)
        .parquet(scratch + "/cells");
    assertThat(column(reader().load(scratch + "/cells"), "x")).containsExactly((Object[]) rows);
  }
}
