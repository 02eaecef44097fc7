package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Snapshot;
import io.sparktensor.Tensor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Tables in the types that a session with no jar writes. */
@Tag("line")
class PortableTypesTest extends SparkSuite {
  @Override
  public SparkConf conf() {
    return withDelta(withoutCodegen(super.conf())).set("spark.sql.shuffle.partitions", "1");
  }

  private Dataset<Row> own() {
    return spark()
        .range(0, 2, 1, 1)
        .selectExpr(
            "id", "tensor(array(id, 7), array(2)) AS x", "tensor_as_ragged(sequence(0, id)) AS r");
  }

  /** Returns the same rows as Parquet with that footer gives them. */
  private Dataset<Row> portable() {
    String json =
        own()
            .schema()
            .json()
            .replaceAll(
                "\"class\":\"[\\w.]+\",\"pyClass\":\"spark_tensor.types.",
                "\"serializedClass\":\"\",\"pyClass\":\"spark_tensor.types.Portable");
    own().write().mode("ignore").parquet(scratch + "/own");
    return spark().read().schema((StructType) DataType.fromJson(json)).parquet(scratch + "/own");
  }

  private static void assertHasCopies(Dataset<Row> table, int copies) {
    List<Object> bags = column(table.selectExpr("tensor_as_ragged(r) AS r"), "r");
    assertThat(bags).hasSize(2 * copies).containsOnly(longs(0), longs(0, 1));
  }

  @Test
  void functionsUdfsLoadersAndDatasetsTakeThem() {
    Dataset<Row> table = throughParquet(portable());
    Tensor stacked = longs(0, 7, 1, 7).reshape(2, 2);
    assertThat(table.schema().json()).doesNotContain("io.sparktensor");
    assertThat(described(table, "r")).isEqualTo("ragged int64[?]");
    assertThat(column(table.selectExpr("id", "tensor_add(x, x) AS y"), "y"))
        .containsExactly(longs(0, 14), longs(2, 14));
    assertThat(column(Tensors.mapBatches(table, 2, batch -> batch), "x"))
        .containsExactly(longs(0, 7), longs(1, 7));
    assertThat(tensors(TorchLoader.of(table).batchSize(2), "x")).containsExactly(stacked);
    assertHasCopies(table.union(own()).unionByName(own().union(table)), 4);

    table.write().parquet(scratch + "/mixed");
    own().write().mode("append").parquet(scratch + "/mixed");
    assertThat(Snapshot.open(scratch.resolve("mixed")).get(0, 1).tensor("x")).isEqualTo(stacked);
  }

  @Test
  void aDeltaTableKeepsItsFormWhateverIsWrittenToIt() {
    for (boolean isPortable : List.of(true, false)) {
      String path = scratch.resolve("delta" + isPortable).toString();
      String name = "delta.`" + path + "`";
      Dataset<Row> rows = isPortable ? own() : portable();
      (isPortable ? portable() : own()).write().format("delta").save(path);
      rows.write().format("delta").mode("append").save(path);
      rows.createOrReplaceTempView("given");
      spark().sql("INSERT INTO " + name + " SELECT * FROM given");
      if (isPortable) {
        spark()
            .sql("MERGE INTO " + name + " t USING given s ON false WHEN NOT MATCHED THEN INSERT *");
        spark().sql("UPDATE " + name + " SET x = tensor_add(x, x)");
        rows.selectExpr("*", "array(r) AS added")
            .write()
            .format("delta")
            .mode("append")
            .option("mergeSchema", true)
            .save(path);
      }
      Dataset<Row> table = spark().read().format("delta").load(path);
      assertThat(table.schema().json().contains("io.sparktensor")).isEqualTo(!isPortable);
      assertHasCopies(table, isPortable ? 5 : 3);
      Snapshot opened = Snapshot.open(scratch.resolve("delta" + isPortable));
      assertThat(opened.get(0, 1).ragged("r").toList()).containsOnly(longs(0), longs(0, 1));
    }
  }
}
