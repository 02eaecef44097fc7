package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ConversionsTest extends SparkSuite {
  @Override
  public SparkConf conf() {
    // Broken generated code must fail, and not fall back to the interpreter.
    return super.conf()
        .set("spark.sql.codegen.fallback", "false")
        .set("spark.sql.codegen.factoryMode", "CODEGEN_ONLY");
  }

  /** Stored, so that the optimizer cannot evaluate the conversion itself. */
  private Dataset<Row> values(String... rows) {
    return throughParquet(
        spark()
            .sql(
                IntStream.range(0, rows.length)
                    .mapToObj(i -> "SELECT " + i + " AS id, " + rows[i] + " AS x")
                    .collect(Collectors.joining(" UNION ALL "))));
  }

  @Test
  void rangeAndJavaTensors() {
    Dataset<Row> range = Tensors.range(spark(), 3, 2);
    assertThat(column(range, "value")).containsExactly(longs(0, 0), longs(1, 1), longs(2, 2));
    assertThat(hinted(range, "value")).isEqualTo("fixed int64[2]");
    assertThat(hinted(throughParquet(Tensors.range(spark(), 1)), "value"))
        .isEqualTo("fixed int64[]");
    assertThat(
            hinted(Tensors.fromTensors(spark(), Arrays.asList(null, longs(1), longs(2))), "value"))
        .isEqualTo("fixed int64[1]");
    assertThat(hinted(Tensors.fromTensors(spark(), List.of(longs(1), longs(2, 3))), "value"))
        .isEqualTo("ragged int64[...]");
    assertThat(column(Tensors.fromStacked(spark(), longs(1, 2)), "value"))
        .containsExactly(longs(1).reshape(), longs(2).reshape());
    assertRefused(
        () -> Tensors.fromTensors(spark(), List.of(longs(1), Tensor.of(new float[1]))),
        "int64",
        "float32");
  }

  @Test
  void flatArraysTakeAShapeAndADType() {
    Dataset<Row> arrays = values("array(1, 2, 3, 4)", "NULL");
    Dataset<Row> tensors = Tensors.toTensor(arrays, "x", TensorSpec.fixed(DType.UINT8, 2, 2));
    assertThat(column(tensors, "x"))
        .containsExactly(Tensor.fromBytes(DType.UINT8, new byte[] {1, 2, 3, 4}, 2, 2), null);
    assertThat(hinted(tensors, "x")).isEqualTo("fixed uint8[2,2]");
    assertThat(
            described(
                Tensors.toTensor(arrays, "x", TensorSpec.ragged(DType.INT32, TensorSpec.ANY, 2)),
                "x"))
        .isEqualTo("ragged int32[2,2]");
    assertRefused(
        () -> Tensors.toTensor(arrays, "x", TensorSpec.fixed(DType.UINT8, 3, 2)).collect(),
        "\"x\"",
        "4 elements",
        "[3,2]");
    assertRefused(
        () ->
            Tensors.toTensor(values("array(300)"), "x", TensorSpec.fixed(DType.UINT8, 1)).collect(),
        "\"x\"",
        "int32 to uint8");
    assertRefused(() -> Tensors.asFixed(values("'text'"), "x"), "\"x\"", "string");
    assertThat(column(Tensors.asFixed(values("array(1.5, 2.25)"), "x"), "x"))
        .containsExactly(Tensor.of(new double[] {1.5, 2.25}));
    assertRefused(() -> Tensors.asFixed(arrays, "y"), "\"y\"", "[id, x]");
  }

  @Test
  void nestedArraysGiveTheirShape() {
    Dataset<Row> arrays =
        values("array(array(1L, 2L), array(3L, 4L))", "array(array(5L, 6L))", "array()");
    Dataset<Row> ragged = Tensors.asRagged(arrays, "x");
    assertThat(column(ragged, "x"))
        .containsExactly(
            longs(1, 2, 3, 4).reshape(2, 2), longs(5, 6).reshape(1, 2), longs().reshape(0, 0));
    assertThat(column(Tensors.toNestedArray(ragged, "x"), "x")).isEqualTo(column(arrays, "x"));
    assertThat(
            described(
                Tensors.toTensor(arrays, "x", TensorSpec.ragged(DType.INT64, TensorSpec.ANY, 2)),
                "x"))
        .isEqualTo("ragged int64[?,2]");
    assertRefused(() -> Tensors.asFixed(arrays, "x").collect(), "\"x\"", "Tensors.asRagged");
    assertRefused(
        () ->
            Tensors.toTensor(arrays.where("id = 2"), "x", TensorSpec.fixed(DType.INT64, 2, 2))
                .collect(),
        "int64[0,0]",
        "[2,2]",
        "Tensors.asRagged");
    assertRefused(
        () -> Tensors.asRagged(values("array(array(1), array(2, 3))"), "x").collect(),
        "\"x\"",
        "not rectangular");
  }

  @ParameterizedTest
  @CsvSource({
    "BOOL,boolean",
    "INT8,tinyint",
    "UINT8,smallint",
    "INT16,smallint",
    "UINT16,int",
    "INT32,int",
    "UINT32,bigint",
    "INT64,bigint",
    "UINT64,'decimal(20,0)'",
    "FLOAT16,float",
    "BFLOAT16,float",
    "FLOAT32,float",
    "FLOAT64,double"
  })
  void everyDTypeGoesToArraysAndBack(DType dtype, String sparkType) {
    Tensor row = Tensor.of(new int[] {1, 0, 0, 1, 1, 1}, 2, 3).cast(dtype);
    Dataset<Row> tensors = throughParquet(table("a.b", TensorKind.FIXED, row, null));
    Dataset<Row> flat = Tensors.toArray(tensors, "a.b");
    Dataset<Row> nested = Tensors.toNestedArray(tensors, "a.b");
    assertThat(flat.schema().apply("a.b").dataType().simpleString())
        .isEqualTo("array<" + sparkType + ">");
    assertThat(nested.schema().apply("a.b").dataType().simpleString())
        .isEqualTo("array<array<" + sparkType + ">>");
    for (Dataset<Row> arrays : List.of(flat, nested)) {
      assertThat(column(Tensors.toTensor(arrays, "a.b", TensorSpec.fixed(dtype, 2, 3)), "a.b"))
          .containsExactly(row, null);
    }
  }

  @Test
  void vectorsGoBothWays() {
    Dataset<Row> vectors =
        throughParquet(
            spark()
                .createDataFrame(
                    List.of(
                        RowFactory.create(0, Vectors.dense(1, 2, 3)),
                        RowFactory.create(1, Vectors.sparse(3, new int[] {1}, new double[] {5}))),
                    new StructType().add("id", "int").add("x", SQLDataTypes.VectorType())));
    Dataset<Row> tensors = Tensors.asFixed(vectors, "x");
    assertThat(hinted(tensors, "x")).isEqualTo("fixed float64[3]");
    assertThat(column(Tensors.toVector(tensors, "x"), "x"))
        .containsExactly(Vectors.dense(1, 2, 3), Vectors.dense(0, 5, 0));
    Tensor both = Tensor.of(new double[] {1, 2, 3, 0, 5, 0}, 2, 3);
    assertThat(tensors(TorchLoader.of(vectors.orderBy("id")), "x")).containsExactly(both);
    assertThat(
            column(
                Tensors.mapBatches(vectors, 8, batch -> batch.with("x", batch.tensor("x"))), "x"))
        .containsExactly(both.get(0), both.get(1));
    assertRefused(
        () -> Tensors.toVector(table("x", TensorKind.FIXED, longs((1L << 53) + 1)), "x").collect(),
        "\"x\"",
        "would round");
  }

  @Test
  void theKindsConvertAndOtherMetadataStays() {
    Metadata note = new MetadataBuilder().putString("comment", "pixels").build();
    Dataset<Row> ragged = table("x", TensorKind.RAGGED, null, longs(1, 2)).withMetadata("x", note);
    Dataset<Row> fixed = Tensors.asFixed(ragged, "x");
    assertThat(hinted(fixed, "x")).isEqualTo("fixed int64[2]");
    assertThat(hinted(Tensors.asRagged(fixed, "x"), "x")).isEqualTo("ragged int64[...]");
    assertThat(Tensors.toArray(fixed, "x").schema().apply("x").metadata()).isEqualTo(note);
    assertThat(
            Tensors.toArray(Tensors.range(spark(), 1, 1), "value")
                .schema()
                .apply("value")
                .metadata())
        .isEqualTo(Metadata.empty());
    assertThat(described(table("x", TensorKind.RAGGED, longs(1), longs(1).reshape(1, 1)), "x"))
        .isEqualTo("ragged int64[...]");
  }
}
