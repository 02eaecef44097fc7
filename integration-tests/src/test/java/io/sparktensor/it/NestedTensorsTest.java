package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Snapshot;
import io.sparktensor.spark.Snapshots;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.junit.jupiter.api.Test;

/** Tensors inside arrays, structs and maps come as tensors, and never as their cells. */
class NestedTensorsTest extends SparkSuite {
  private Dataset<Row> nested() {
    return Tensors.range(spark(), 2, 2)
        .coalesce(1)
        .selectExpr("collect_list(value) AS xs")
        .selectExpr("xs", "named_struct('raw', X'D401', 'named', map('k', xs[1])) AS pair");
  }

  @Test
  void aDataFrameGivesTheTensors() {
    TorchLoader loader = TorchLoader.of(nested());
    assertThat(batches(loader, batch -> batch.values("xs", Object.class).get(0).toString()).get(0))
        .contains(longs(1, 1).toString());
    assertRefused(
        () -> batches(loader.collate(batch -> batch.toArrow().getRowCount()), TorchBatch::result),
        "\"xs\"",
        "tensors inside");
  }

  @Test
  void openedDataGivesTheTensors() {
    nested().write().parquet(scratch + "/table");
    for (Snapshot data :
        List.of(
            Snapshots.write(nested(), scratch + "/snapshot", SaveMode.Overwrite),
            Snapshots.open(spark(), scratch + "/table"))) {
      try (TorchData loader = SnapshotLoader.of(data).open();
          TorchBatch batch = loader.epoch(0).next()) {
        assertThat(batch.values("xs", Object.class))
            .containsExactly(List.of(longs(0, 0), longs(1, 1)));
        Map<?, ?> pair = batch.values("pair", Map.class).get(0);
        assertThat(pair.get("named")).isEqualTo(Map.of("k", longs(1, 1)));
        assertThat(pair.get("raw")).isEqualTo(new byte[] {(byte) 0xD4, 1});
      }
    }
  }
}
