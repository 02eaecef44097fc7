package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.eventually;
import static io.sparktensor.testing.TestSupport.longs;
import static io.sparktensor.testing.TestSupport.ourThreads;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import io.sparktensor.CloseableIterator;
import io.sparktensor.DType;
import io.sparktensor.Padding;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchTensors;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.arrow.vector.VarCharVector;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class TorchLoaderTest extends SparkSuite {
  private Dataset<Row> range(long rows, int... shape) {
    return Tensors.range(spark(), rows, shape);
  }

  @Test
  void eachPartitionGetsItsOwnBatches() {
    Dataset<Row> frame =
        Tensors.asFixed(spark().range(0, 10, 1, 2).selectExpr("id", "array(id, -id) AS x"), "x");
    List<List<Tensor>> partitions =
        TorchLoader.of(frame)
            .batchSize(2)
            .dropLast(true)
            .mapPartitions(
                batches -> {
                  List<Tensor> seen = new ArrayList<>();
                  assertThat(batches.device()).isEqualTo(Device.cpu());
                  batches.forEach(
                      batch ->
                          seen.add(
                              TorchTensors.toTensor(
                                  batch.get("x").get(":, 0").add(batch.get("id")))));
                  return seen;
                });
    assertThat(partitions)
        .containsExactly(List.of(longs(0, 2), longs(4, 6)), List.of(longs(10, 12), longs(14, 16)));
  }

  @Test
  void largeBatchesAreGatheredWhole() {
    List<Boolean> right =
        TorchLoader.of(range(300, 20_001).coalesce(1))
            .batchSize(64)
            .threads(3)
            .dtype("value", DType.INT32)
            .mapPartitions(
                batches -> {
                  int first = 0;
                  boolean same = true;
                  for (TorchBatch batch : batches) {
                    try (batch) {
                      same &=
                          batch
                              .get()
                              .eq(
                                  batch
                                      .manager()
                                      .arange(first, first + batch.rows())
                                      .reshape(-1, 1))
                              .all()
                              .getBoolean();
                      first += batch.rows();
                    }
                  }
                  return same && first == 300;
                });
    assertThat(right).containsExactly(true);
  }

  @Test
  void numbersAndArraysCollateAndTheRestPassesThrough() {
    Dataset<Row> frame =
        spark()
            .range(2)
            .selectExpr(
                "id = 1 AS flag",
                "CAST(-id AS tinyint) AS tiny",
                "CAST(id / 2 AS float) AS half",
                "array(id = 0, true) AS flags",
                "array(array(id, 1), array(2, 3)) AS nested",
                "nullif(concat('row', id), 'row1') AS name",
                "X'FFD8' AS jpeg",
                "DATE'2020-01-02' AS day",
                "CAST(id AS decimal(30, 2)) AS price",
                "struct(id, 'text') AS pair");
    List<Row> rows = frame.collectAsList();
    try (TorchBatches batches = TorchLoader.of(frame).iterator()) {
      TorchBatch batch = batches.next();
      assertThat(TorchTensors.toTensor(batch.get("flag")))
          .isEqualTo(Tensor.of(new boolean[] {false, true}));
      assertThat(TorchTensors.toTensor(batch.get("tiny"))).isEqualTo(Tensor.of(new byte[] {0, -1}));
      assertThat(TorchTensors.toTensor(batch.get("half")))
          .isEqualTo(Tensor.of(new float[] {0, 0.5f}));
      assertThat(batch.get("flags").toBooleanArray()).containsExactly(true, true, false, true);
      assertThat(TorchTensors.toTensor(batch.get("nested")))
          .isEqualTo(longs(0, 1, 2, 3, 1, 1, 2, 3).reshape(2, 2, 2));
      for (String name : List.of("name", "jpeg", "day", "price", "pair")) {
        assertThat(batch.values(name, Object.class))
            .containsExactly(rows.get(0).<Object>getAs(name), rows.get(1).<Object>getAs(name));
      }
      assertRefused(() -> batch.get("name"), "\"name\"", "values");
      assertRefused(() -> batch.get("nome"), "\"nome\"", "name");
    }
    assertRefused(
        () -> TorchLoader.of(frame).dtype("name", DType.FLOAT32).iterator(), "\"name\"", "cast");
  }

  @ParameterizedTest
  @CsvSource({
    "BOOL,BOOL",
    "INT8,INT8",
    "UINT8,UINT8",
    "INT16,INT32",
    "UINT16,INT32",
    "INT32,INT32",
    "UINT32,INT64",
    "INT64,INT64",
    "FLOAT16,FLOAT16",
    "BFLOAT16,FLOAT32",
    "FLOAT32,FLOAT32",
    "FLOAT64,FLOAT64"
  })
  void dtypesThatDjlLacksAreWidened(DType stored, DType loaded) {
    Tensor rows = Tensor.of(new int[] {0, 1, 100, 7}, 2, 2).cast(stored);
    TorchLoader loader = TorchLoader.of(Tensors.fromStacked(spark(), rows));
    assertThat(tensors(loader, "value")).containsExactly(rows.cast(loaded));
    assertThat(tensors(loader.collate(batch -> Map.of("own", batch.tensor("value").copy())), "own"))
        .containsExactly(rows.cast(loaded));
  }

  @Test
  void whatCannotBeWidenedIsRefused() {
    TorchLoader loader = TorchLoader.of(Tensors.cast(range(300, 1), "value", DType.UINT64));
    assertRefused(() -> tensors(loader, "value"), "\"value\"", "uint64", "DType.INT64");
    assertRefused(() -> loader.dtype("value", DType.BFLOAT16), "\"value\"", "bfloat16");
    assertRefused(
        () -> tensors(loader.dtype("value", DType.UINT8), "value"), "\"value\"", "uint64 to uint8");
    assertThat(tensors(loader.dtype("value", DType.INT64), "value").get(1).getLong(43, 0))
        .isEqualTo(299);
  }

  @Test
  void aCollateFunctionSeesArrow() {
    TorchLoader loader =
        TorchLoader.of(spark().range(3).selectExpr("id", "repeat('a', id) AS text"))
            .collate(
                batch -> {
                  VarCharVector text = (VarCharVector) batch.toArrow().getVector("text");
                  return Tensor.of(
                          IntStream.range(0, batch.rows()).map(text::getValueLength).toArray())
                      .add(batch.tensor("id"));
                });
    assertThat(batches(loader, batch -> batch.get().toLongArray()))
        .containsExactly(new long[] {0, 2, 4});
  }

  @Test
  void raggedColumnsHaveThreeForms() {
    TorchLoader loader =
        TorchLoader.of(table("x", TensorKind.RAGGED, longs(1, 2), longs(), longs(3)));
    assertThat(
            batches(loader, batch -> TorchTensors.toTensor(batch.ragged("x").padded(-1).values())))
        .containsExactly(longs(1, 2, -1, -1, 3, -1).reshape(3, 2));
    assertThat(
            batches(
                loader.pad("x", Padding.with(0).left()),
                batch ->
                    Stream.of(batch.get("x"), batch.mask("x"), batch.padded("x").lengths())
                        .map(TorchTensors::toTensor)
                        .toList()))
        .containsExactly(
            List.of(
                longs(1, 2, 0, 0, 0, 3).reshape(3, 2),
                longs(1, 1, 0, 0, 0, 1).reshape(3, 2).cast(DType.BOOL),
                longs(2, 0, 1)));
    assertThat(
            batches(
                loader.perRow("x"),
                batch ->
                    batch.values("x", NDArray.class).stream().map(TorchTensors::toTensor).toList()))
        .containsExactly(List.of(longs(1, 2), longs(), longs(3)));
  }

  @Test
  void aBatchOverTheByteLimitIsRefusedAndNotShrunk() {
    assertRefused(
        () -> tensors(TorchLoader.of(range(10, 1000)).batchSize(8).maxBatchBytes(50_000), "value"),
        "8 rows",
        "50000 bytes",
        "batchSize");
  }

  @Test
  void anAbsentGpuIsAClearError() {
    TorchLoader loader = TorchLoader.of(range(1, 1)).device("cuda:63");
    assertRefused(loader::iterator, "GPU 63 is absent");
    assertRefused(() -> loader.foreachPartition(batches -> {}), "GPU 63 is absent");
  }

  @Test
  void aFailureInAnyStageReachesTheConsumerWithItsCause() {
    Dataset<Row> broken =
        TensorMapper.of(range(100, 1))
            .output(TensorSpec.fixed(DType.INT64, 1))
            .map(
                t -> {
                  if (t.getLong(0) == 60) {
                    throw new IOException("bad row");
                  }
                  return t;
                });
    TorchLoader badCollate =
        TorchLoader.of(range(100, 1))
            .collate(
                batch -> {
                  throw new IOException("bad row");
                });
    for (TorchLoader loader : List.of(TorchLoader.of(broken), badCollate)) {
      assertThatThrownBy(() -> tensors(loader, "value")).hasRootCauseMessage("bad row");
      assertThatThrownBy(() -> loader.foreachPartition(batches -> batches.forEach(batch -> {})))
          .hasRootCauseMessage("bad row");
    }
  }

  @Test
  void iteratorsThatHoldEverySlotGiveWay() {
    List<CloseableIterator<Tensor>> open =
        Stream.generate(() -> Tensors.rows(range(1L << 30, 10_000))).limit(4).toList();
    open.forEach(rows -> assertThat(rows.next().getLong(0)).isZero());
    assertThat(spark().range(5).javaRDD().count()).isEqualTo(5);
    open.forEach(CloseableIterator::close);
  }

  @Test
  void aTaskThatStopsEarlyOrIsCancelledLeavesNothing() {
    TorchLoader endless = TorchLoader.of(range(1L << 40, 100));
    assertThat(endless.mapPartitions(batches -> batches.next().rows())).containsOnly(256);

    CompletableFuture<Void> job =
        CompletableFuture.runAsync(
            () -> endless.foreachPartition(batches -> batches.forEach(batch -> {})));
    eventually(() -> !ourThreads().isEmpty());
    sc().cancelAllJobs();
    assertThatThrownBy(job::join).hasMessageContaining("cancelled");
  }
}
