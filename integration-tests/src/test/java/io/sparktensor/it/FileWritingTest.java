package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.eventually;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.spark.Tensors;
import io.sparktensor.testing.Python;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FileWritingTest extends SparkSuite {
  private static final List<String> FORMATS = List.of("parquet", "arrow", "safetensors", "npy");

  private String save(Dataset<Row> frame, String format) {
    String path = scratch + "/" + UUID.randomUUID() + "." + format;
    frame.write().format("tensor").save(path);
    return path;
  }

  private Dataset<Row> load(String path) {
    return spark().read().format("tensor").load(path);
  }

  private static Tensor random(DType dtype, Random random, int... shape) {
    int size = Tensor.zeros(dtype, shape).size();
    if (dtype.isFloating() || dtype == DType.BOOL) {
      return Tensor.of(random.doubles(size).map(x -> x < 0.3 ? 0 : x).toArray())
          .reshape(shape)
          .cast(dtype);
    }
    byte[] bytes = new byte[size * dtype.bytes()];
    random.nextBytes(bytes);
    return Tensor.fromBytes(dtype, bytes).reshape(shape);
  }

  private boolean holds(String format, DType dtype) {
    return dtype == DType.BFLOAT16
        ? format.equals("safetensors")
        : dtype != DType.FLOAT16
            || !format.equals("parquet")
            || !spark().version().startsWith("3.");
  }

  @Test
  @Tag("line")
  void pyArrowNumPyAndWeReadBackEveryDtype() throws Exception {
    Random random = new Random(4);
    Map<String, Dataset<Row>> written = new LinkedHashMap<>();
    for (String format : FORMATS) {
      boolean arrow = FORMATS.indexOf(format) < 2;
      Batch all =
          arrow
              ? Batch.empty().withValues("text", Arrays.asList("a", null, "é"))
              : Batch.of("id", longs(1, 2, 3));
      for (DType dtype :
          Arrays.stream(DType.values()).filter(each -> holds(format, each)).toList()) {
        Tensor rows = random(dtype, random, 3, 5, 3);
        if (format.equals("npy")) {
          Dataset<Row> one = Tensors.fromStacked(spark(), rows).coalesce(1);
          written.put(save(one, format), one);
        } else if (arrow) {
          all =
              all.with("f_" + dtype, rows, Tensor.of(new boolean[] {true, false, true}))
                  .with(
                      "r_" + dtype, Arrays.asList(null, random(dtype, random, 0, 3), rows.get(0)));
        } else {
          all = all.with("f_" + dtype, rows);
        }
      }
      Dataset<Row> frame = Tensors.fromBatch(spark(), all).toDF().coalesce(1);
      frame = format.equals("npy") ? frame.toDF("value") : frame;
      written.put(save(frame, format), frame);
    }
    Iterator<JsonNode> theirs =
        new ObjectMapper()
            .readTree(Python.run("read_back.py", written.keySet().toArray()))
            .elements();
    written.forEach(
        (path, frame) -> {
          JsonNode columns = theirs.next();
          Listing.assertMatches(path, frame, columns);
          Listing.assertMatches(path, load(path), columns);
        });
  }

  @Test
  @Tag("line")
  void sparksOwnReaderSeesTheTrueValuesOfUnsignedElements() {
    Dataset<Row> wide =
        spark()
            .sql(
                "SELECT tensor(array(4294967295), 'uint32') AS a, tensor(array(255), 'uint8') AS b");
    assertThat(spark().read().parquet(save(wide, "parquet")).selectExpr("a[0]", "b[0]").first())
        .isEqualTo(RowFactory.create(4294967295L, (short) 255));
  }

  @ParameterizedTest
  @ValueSource(strings = {"parquet", "arrow"})
  @Tag("line")
  void manyRowsAndPlainTypesSurvivePartitionsAndBatches(String format) {
    Dataset<Row> frame =
        spark()
            .range(0, 140_000, 1, 2)
            .selectExpr(
                "id",
                "IF(id % 70000 < 3, NULL, tensor_as_ragged(sequence(0, id % 3))) AS x",
                "timestamp_micros(id) AS at",
                "make_ym_interval(0, 2) AS months",
                "named_struct('m', map('k', CAST(id AS decimal(9,2)))) AS s",
                "CAST(id DIV 139000 AS int) AS part");
    String path = scratch + "/table";
    frame.write().format("tensor").option("format", format).partitionBy("part").save(path);
    assertThat(hinted(load(path), "x")).isEqualTo("ragged int64[?]");
    List<Row> loaded = new ArrayList<>(load(path).collectAsList());
    loaded.sort(Comparator.comparingLong(row -> row.getLong(0)));
    assertThat(loaded.equals(frame.collectAsList())).isTrue();
  }

  @Test
  @Tag("line")
  void noRowsKeepTheirSchema() {
    for (String format : FORMATS) {
      Dataset<Row> none =
          load(save(Tensors.range(spark(), 9, 2, 3).where("tensor_sum(value) < 0"), format));
      assertThat(described(none, "value")).isEqualTo("fixed int64[2,3]");
      assertThat(none.count()).isZero();
    }
  }

  @Test
  @Tag("line")
  void whatAFormatCannotHoldIsRefusedAndLeavesNothing() throws IOException {
    Dataset<Row> brain = Tensors.cast(Tensors.range(spark(), 2, 2), "value", DType.BFLOAT16);
    Dataset<Row> nulls =
        spark().range(0, 8, 1, 4).selectExpr("IF(id = 7, NULL, tensor(array(id))) AS x");
    Dataset<Row> ranks = table("x", TensorKind.RAGGED, longs(1), longs(1).reshape(1, 1));
    for (String format : List.of("parquet", "arrow", "npy")) {
      assertRefused(() -> save(brain, format), "\"value\"", "bfloat16", "float32");
    }
    for (String format : List.of("npy", "safetensors")) {
      assertRefused(() -> save(nulls, format), "\"x\" has a null", "arrow or parquet");
      assertRefused(() -> save(ranks.select("x"), format), "\"x\"", "fixed");
    }
    for (String format : List.of("parquet", "arrow")) {
      assertRefused(() -> save(ranks, format), "int64[1,1]", "one rank");
      assertRefused(
          () -> save(table("x", TensorKind.FIXED, longs(1), longs(1, 2)), format),
          "int64[2]",
          "tensor_as_ragged");
      assertRefused(() -> save(nulls.where("x IS NULL"), format), "no hint");
      assertRefused(
          () -> save(brain.selectExpr("array(value) AS all"), format), "\"all\"", "inside");
    }
    assertRefused(() -> save(ranks, "npy"), "one column", "[id, x]");
    assertRefused(() -> save(brain, "npz"), "only read");
    eventually(
        () ->
            Arrays.stream(jsc().sc().statusTracker().getExecutorInfos())
                .allMatch(each -> each.numRunningTasks() == 0));
    try (Stream<Path> left = Files.walk(scratch)) {
      // A task that was killed late may still make its attempt's folder, which readers skip.
      assertThat(
              left.filter(Files::isRegularFile)
                  .filter(file -> !file.toString().contains("_temporary")))
          .isEmpty();
    }
  }
}
