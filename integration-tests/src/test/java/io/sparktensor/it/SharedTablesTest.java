package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Tensors;
import io.sparktensor.testing.Python;
import java.io.File;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class SharedTablesTest extends SparkSuite {
  private static final Tensor SQUARE = longs(1, 2, 3, 4).reshape(2, 2);

  @Override
  public SparkConf conf() {
    return withDelta(withoutCodegen(super.conf()));
  }

  private Dataset<Row> rows(long first) {
    return Tensors.fromBatch(
        spark(),
        Batch.of("id", longs(first, first + 1))
            .with("x", Tensor.stack(List.of(SQUARE.add(first), SQUARE)).cast(DType.UINT8))
            .with("r", Arrays.asList(SQUARE.slice(0, 1).add(first), null)));
  }

  private Dataset<Row> delta() {
    return spark().read().format("delta").load(scratch.toString());
  }

  @Test
  void tensorsSurviveWriteAppendAndMergeInDelta() {
    rows(0).write().format("delta").save(scratch.toString());
    rows(2).write().format("delta").mode("append").save(scratch.toString());
    rows(3).createOrReplaceTempView("news");
    spark()
        .sql(
            "MERGE INTO delta.`%s` t USING news n ON t.id = n.id WHEN MATCHED THEN UPDATE SET x = tensor_add(t.x, n.x), r = n.r WHEN NOT MATCHED THEN INSERT *"
                .formatted(scratch));
    assertThat(Tensors.describe(delta().schema())).isEqualTo(Tensors.describe(rows(0).schema()));
    assertThat(column(delta(), "x"))
        .isEqualTo(
            Stream.of(SQUARE, SQUARE, SQUARE.add(2), SQUARE.multiply(2).add(3), SQUARE)
                .map(t -> t.cast(DType.UINT8))
                .toList());
    Tensor top = SQUARE.slice(0, 1);
    assertThat(column(delta(), "r")).containsExactly(top, null, top.add(2), top.add(3), null);
  }

  @Test
  @Tag("cluster")
  void aSparkWithoutOurJarOpensThePlainForm() throws Exception {
    Tensors.toPlain(rows(0)).write().format("delta").save(scratch.toString());
    String classPath =
        Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator))
            .filter(entry -> !entry.startsWith(System.getProperty("root")))
            .collect(Collectors.joining(File.pathSeparator));
    assertThat(
            Python.output(
                List.of(
                    System.getProperty("java.home") + "/bin/java",
                    "@" + System.getProperty("root") + "/bin/jvm.options",
                    "@" + System.getProperty("root") + "/bin/quick-start.options",
                    "-cp",
                    classPath,
                    "src/test/programs/PlainSpark.java",
                    scratch.toString())))
        .contains(
            "our jar: null",
            "{\"id\":0,\"x\":[[1,2],[3,4]],\"r\":{\"data\":[1,2],\"shape\":[1,2]}}");
    Dataset<Row> restored = Tensors.fromPlain(delta());
    assertThat(restored.schema()).isEqualTo(rows(0).schema().asNullable());
    assertThat(restored.orderBy("id").collectAsList()).isEqualTo(rows(0).collectAsList());
  }

  @Test
  void thePlainFormKeepsEveryDtypeAndShape() {
    Batch all = Batch.of("id", longs(0, 1));
    for (DType dtype : DType.values()) {
      all =
          all.with("f" + dtype, Tensor.full(dtype, 1, 2, 3, 1))
              .with("e" + dtype, Tensor.zeros(dtype, 2, 2, 0, 3))
              .with("r" + dtype, List.of(Tensor.full(dtype, 1), Tensor.zeros(dtype, 0, 4)));
    }
    Dataset<Row> frame =
        Tensors.fromBatch(spark(), all)
            .selectExpr(
                "*",
                "tensor_reshape(tensor_from_bytes(X'FFFFFFFFFFFFFFFF', 'uint64', array(1)), array()) AS scalar",
                "coalesce(tensor(array(double('NaN'), -0.0D), 'float16'), NULL) AS unhinted");
    assertThat(
            Tensors.fromPlain(throughParquet(Tensors.toPlain(frame))).orderBy("id").collectAsList())
        .isEqualTo(frame.collectAsList());
  }

  @Test
  void rowsThatOthersAppendedAreNeverForcedIntoTheSpec() {
    Dataset<Row> plain =
        Tensors.toPlain(spark().sql("SELECT tensor(array(1, 2), array(1, 2), 'float16') AS x"));
    for (String row : List.of("array(array(1F), array(2F))", "array(array(0.1F, 2F))")) {
      assertRefused(
          () -> Tensors.fromPlain(plain.union(spark().sql("SELECT " + row))).collect(),
          "\"x\"",
          "fixed float16[1,2]");
    }
    Dataset<Row> bare = plain.selectExpr("reverse(x) AS x");
    assertRefused(() -> Tensors.fromPlain(bare), "[x]", "spec");
    assertThat(
            described(
                Tensors.fromPlain(bare, Map.of("x", TensorSpec.fixed(DType.UINT8, 1, 2))), "x"))
        .isEqualTo("fixed uint8[1,2]");
    assertRefused(() -> Tensors.toPlain(rows(0).selectExpr("struct(x) AS s")), "\"s\"", "inside");
  }
}
