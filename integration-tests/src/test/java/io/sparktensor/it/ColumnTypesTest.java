package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.apache.spark.sql.functions.col;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.udt.RaggedTensorUDT;
import io.sparktensor.udt.TensorUDT;
import java.io.ByteArrayOutputStream;
import java.io.Serializable;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

@Tag("line")
class ColumnTypesTest extends SparkSuite {
  private static final Tensor A = longs(1, 2);
  private static final Tensor B = longs(3, 4);

  @Override
  public SparkConf conf() {
    return super.conf().set("spark.serializer", "org.apache.spark.serializer.KryoSerializer");
  }

  @ParameterizedTest
  @EnumSource
  void surviveSparksOperatorsWithTheirNulls(TensorKind kind) {
    Dataset<Row> frame = table("x", kind, A, null, B, A);
    Dataset<Row> cached = frame.cache();
    for (Dataset<Row> after :
        List.of(
            throughParquet(frame),
            cached,
            frame.repartition(3),
            frame.repartition(col("x")),
            frame.join(frame.select("id"), "id"),
            frame.where("id < 2").union(frame.where("id >= 2")))) {
      assertThat(column(after, "x")).containsExactly(A, null, B, A);
      assertThat(described(after, "x")).isEqualTo(kind + " int64[2]");
    }
    cached.unpersist();
    assertThat(column(frame.select("x").orderBy("x"), "x")).containsExactly(null, A, A, B);
    assertThat(column(frame.select("x").distinct(), "x")).containsExactlyInAnyOrder(A, null, B);
    assertThat(frame.groupBy("x").count().collectAsList())
        .containsExactlyInAnyOrder(
            RowFactory.create(A, 2L), RowFactory.create(null, 1L), RowFactory.create(B, 1L));
    assertThat(frame.join(frame.withColumnRenamed("id", "other"), "x").count()).isEqualTo(5);
    assertThat(frame.javaRDD().map(row -> row.<Tensor>getAs("x")).repartition(2).collect())
        .containsExactlyInAnyOrder(A, null, B, A);
  }

  @ParameterizedTest
  @EnumSource
  void nestInArraysAndStructs(TensorKind kind) {
    Dataset<Row> nested =
        throughParquet(
                table("x", kind, A, null)
                    .selectExpr("id", "array(x, x) AS list", "struct(id, x) AS pair"))
            .repartition(2);
    Row first = nested.orderBy("id").first();
    assertThat(first.getList(1)).containsExactly(A, A);
    assertThat(first.getStruct(2).get(1)).isEqualTo(A);
    Dataset<Row> exploded = nested.selectExpr("id", "explode(list) AS x");
    assertThat(column(exploded, "x")).containsExactly(A, A, null, null);
    assertThat(described(exploded, "x")).isEqualTo(kind + " int64[2]");
    assertThat(nested.agg(functions.collect_list("pair.x")).first().getList(0)).containsExactly(A);
  }

  @Test
  void everyDTypeSurvivesParquetWithItsHint() {
    Batch batch = Batch.empty();
    for (DType dtype : DType.values()) {
      batch =
          batch.with(
              dtype.toString(), Tensor.of(new int[] {1, 0, 0, 1, 1, 1}, 1, 2, 3).cast(dtype));
    }
    Dataset<Row> stored = throughParquet(Tensors.fromBatch(spark(), batch));
    Row row = stored.first();
    for (String name : batch.columnNames()) {
      assertThat(row.<Tensor>getAs(name)).isEqualTo(batch.tensor(name).get(0));
      assertThat(hinted(stored, name)).isEqualTo("fixed " + name + "[2,3]");
    }
  }

  @Test
  void theStoredSchemaIsPinned() {
    assertThat(
            Tensors.field("x", TensorSpec.ragged(DType.UINT8, TensorSpec.ANY, 3)).metadata().json())
        .isEqualTo("{\"spark.tensor.hint\":\"uint8[?,3]\"}");
    assertThat(List.of(new TensorUDT().json(), new RaggedTensorUDT().json()))
        .containsExactly(
            "{\"type\":\"udt\",\"class\":\"io.sparktensor.udt.TensorUDT\",\"pyClass\":\"spark_tensor.types.TensorUDT\",\"sqlType\":\"binary\"}",
            "{\"type\":\"udt\",\"class\":\"io.sparktensor.udt.RaggedTensorUDT\",\"pyClass\":\"spark_tensor.types.RaggedTensorUDT\",\"sqlType\":\"binary\"}");
  }

  public static class Sample implements Serializable {
    private Tensor x;

    public Tensor getX() {
      return x;
    }

    public void setX(Tensor x) {
      this.x = x;
    }
  }

  @ParameterizedTest
  @EnumSource
  void workInBeans(TensorKind kind) {
    Dataset<Sample> beans =
        table("x", kind, A, null)
            .as(Encoders.bean(Sample.class))
            .map(
                (MapFunction<Sample, Sample>)
                    bean -> {
                      bean.setX(bean.getX() == null ? null : bean.getX().add(2));
                      return bean;
                    },
                Encoders.bean(Sample.class));
    assertThat(beans.collectAsList()).extracting(Sample::getX).containsExactly(B, null);
    assertThat(described(beans.toDF(), "x")).isEqualTo("fixed int64[2]");
  }

  @Test
  void showAndPrintSchemaAreReadable() {
    Dataset<Row> frame = table("x", TensorKind.RAGGED, A, null);
    ByteArrayOutputStream shown = new ByteArrayOutputStream();
    scala.Console.withOut(
        shown,
        () -> {
          frame.show(false);
          frame.printSchema();
          return null;
        });
    assertThat(shown.toString(StandardCharsets.UTF_8))
        .contains("|int64[2] [1, 2]|", "NULL", "x: ragged_tensor");
  }

  @Test
  void aUnionOfTheTwoKindsNamesTheRemedy() {
    Dataset<Row> fixed = table("x", TensorKind.FIXED, A);
    Dataset<Row> ragged = table("x", TensorKind.RAGGED, longs(1));
    assertRefused(() -> fixed.union(ragged), "\"x\"", "fixed", "ragged", "Tensors.asRagged");
    assertRefused(() -> ragged.unionByName(fixed.select("x", "id")), "Tensors.asRagged");
    assertThat(described(Tensors.asRagged(fixed, "x").union(ragged), "x"))
        .isEqualTo("ragged int64[?]");
  }

  @Test
  void aHintThatAUnionMadeWrongIsCaught() {
    Dataset<Row> mixed =
        Tensors.range(spark(), 2, 2)
            .union(Tensors.cast(Tensors.range(spark(), 2, 2), "value", DType.FLOAT64));
    assertRefused(() -> Tensors.describe(mixed), "\"value\"", "int64", "float64");
    assertRefused(
        () -> Tensors.toArray(mixed, "value").collect(), "\"value\"", "float64[2]", "Tensors.cast");
    assertRefused(
        () -> Tensors.mapBatches(mixed, 8, batch -> batch).collect(),
        "\"value\"",
        "float64[2]",
        "int64[2]");
    assertRefused(
        () -> tensors(TorchLoader.of(mixed), "value"), "\"value\"", "float64[2]", "int64[2]");
    assertThat(described(Tensors.cast(mixed, "value", DType.INT64), "value"))
        .isEqualTo("fixed int64[2]");
  }

  @Test
  void aDamagedCellIsRefusedByColumn() {
    String path = scratch.resolve("binary").toString();
    spark().sql("SELECT X'D4010B01FF000000AABB' AS image").write().parquet(path);
    Dataset<Row> damaged =
        spark().read().schema(new StructType().add("image", new TensorUDT())).parquet(path);
    String[] words = {"\"image\"", "damaged", "float32[255]"};
    assertRefused(() -> Tensors.describe(damaged), words);
    assertRefused(() -> Tensors.mapBatches(damaged, 8, batch -> batch), words);
    assertRefused(() -> Tensors.asRagged(damaged, "image").collect(), words);
    assertRefused(() -> tensors(TorchLoader.of(damaged), "image"), words);
    assertRefused(damaged::collect, "damaged");
  }
}
