package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Snapshot;
import io.sparktensor.spark.Snapshots;
import io.sparktensor.spark.Tensors;
import io.sparktensor.testing.TestFiles;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * Opens the snapshots of each format version, which Python's tests read too. They never change. Add
 * those of a new version with {@code -Dtest=GoldenSnapshotTest -Dsnapshots.add=VERSION}.
 */
@Tag("line")
class GoldenSnapshotTest extends SparkSuite {
  static Dataset<Row> everyType(SparkSession spark) {
    Batch batch =
        Batch.of("id", longs(0, 1, 2, 3))
            .withValues("word", Arrays.asList("b", "é", null, ""))
            .with("bag", Arrays.asList(longs(1, 2), null, longs(), longs((1L << 53) + 1)))
            .with("ranks", Arrays.asList(longs(1, 2), null, longs(), longs(7).reshape(1, 1)));
    for (DType dtype : DType.values()) {
      batch = batch.with(dtype.toString(), longs(0, 1, 1, 0, 1, 1, 0, 0).reshape(4, 2).cast(dtype));
    }
    Dataset<Row> rows =
        Tensors.fromBatch(spark, batch)
            .coalesce(1)
            .selectExpr(
                "*",
                "IF(id = 1, NULL, float32) AS gaps",
                "id = 2 AS flag",
                "CAST(id / 4 AS DECIMAL(5, 2)) - 1 AS price",
                "DATE '2024-02-29' + CAST(id AS INT) AS day",
                "TIMESTAMP '2024-01-01 00:00:01Z' AS time",
                "array(array(id, 1), array(2, IF(id = 3, NULL, 3))) AS nested",
                "named_struct('a', id, 'b', array('x', word)) AS parts",
                "map('k', id = 1) AS entries",
                "float64 AS vector");
    return Tensors.toVector(rows, "vector");
  }

  private void store(Path folder) throws IOException {
    Snapshots.write(everyType(spark()), folder + "/types", SaveMode.ErrorIfExists);
    spark()
        .range(0, 101, 1, 3)
        .write()
        .format("tensor")
        .option("format", "snapshot")
        .option("blockBytes", 80)
        .save(folder + "/ids");
  }

  @Test
  void everyVersionOpensWholeInSpark() throws IOException {
    if (System.getProperty("snapshots.add") != null) {
      store(TestFiles.SNAPSHOTS.resolve(System.getProperty("snapshots.add")));
    }
    assertThat(TestFiles.SNAPSHOTS.toFile().list()).contains("1");
    for (File version : TestFiles.SNAPSHOTS.toFile().listFiles()) {
      assertThat(spark().read().format("tensor").load(version + "/types").collectAsList())
          .isEqualTo(everyType(spark()).collectAsList());
      assertThat(Snapshot.open(version.toPath().resolve("ids")).get(100, 0).tensor("id"))
          .isEqualTo(longs(100, 0));
    }
  }
}
