package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.apache.spark.sql.functions.expr;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import io.sparktensor.DType;
import io.sparktensor.LoaderState;
import io.sparktensor.Padding;
import io.sparktensor.RowTransform;
import io.sparktensor.Tensor;
import io.sparktensor.TensorChunks;
import io.sparktensor.TensorFunction;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.TorchRagged;
import io.sparktensor.torch.TorchTensors;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiFunction;
import java.util.stream.IntStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;

class TrainingLoaderTest extends SparkSuite {
  private static final CyclicBarrier TOGETHER = new CyclicBarrier(3);

  private Dataset<Row> ids(long rows) {
    return spark().range(0, rows, 1, 3).toDF();
  }

  @Test
  void case12_aShuffleBufferOfOver2To31Elements() {
    TorchLoader loader =
        TorchLoader.of(
                TensorMapper.of(Tensors.range(spark(), 4000))
                    .batchSize(4)
                    .output(TensorSpec.fixed(DType.FLOAT16, 1000, 550))
                    .map(id -> Tensor.full(DType.FLOAT16, id.getLong() % 2000, 1000, 550))
                    .coalesce(1))
            .shuffleBuffer(1, 4000L * 1_101_000)
            .batchSize(50)
            .exchange(false);
    assertRefused(
        () -> loader.mapPartitions(TorchBatches::hasNext),
        "4404000000 bytes",
        "heap",
        "shuffle(seed)");

    // A worker's buffer only points into its spool.
    List<Integer> seen =
        loader
            .mapWorkers(
                worker -> {
                  List<Integer> corners = new ArrayList<>();
                  worker
                      .epoch(0)
                      .forEach(
                          batch ->
                              Arrays.stream(
                                      TorchTensors.toTensor(batch.get().get(":, -1, -1"))
                                          .cast(DType.INT32)
                                          .toIntArray())
                                  .forEach(corners::add));
                  return corners;
                })
            .get(0);
    assertThat(seen.subList(0, 50)).anyMatch(id -> id > 1000);
    assertThat(seen.stream().sorted().toList())
        .isEqualTo(IntStream.range(0, 4000).mapToObj(i -> i / 2).toList());
  }

  @Test
  void case16_tensorsMoveAndTheRestPassesThrough() {
    TorchLoader loader =
        TorchLoader.of(table("x", TensorKind.FIXED, longs(1, 2), longs(3, 4), longs(5, 6)))
            .collate(
                batch -> {
                  Tensor x = batch.tensor("x");
                  return Map.of(
                      "rows",
                      List.of(x.get(0), batch.row(1).tensor("x")),
                      "whole",
                      TensorChunks.of(x.slice(2, 3), longs(7, 8, 9, 10).reshape(2, 2)),
                      "nested",
                      List.of("text", Map.of("ids", batch.ragged("x"), "count", batch.rows())));
                });
    try (TorchBatches batches = loader.iterator()) {
      TorchBatch batch = batches.next();
      assertThat(batch.values("rows", NDArray.class))
          .extracting(TorchTensors::toTensor)
          .containsExactly(longs(1, 2), longs(3, 4));
      assertThat(TorchTensors.toTensor(batch.get("whole")))
          .isEqualTo(longs(5, 6, 7, 8, 9, 10).reshape(3, 2));
      List<Object> nested = batch.values("nested", Object.class);
      Map<?, ?> inner = (Map<?, ?>) nested.get(1);
      assertThat(List.of(nested.get(0), inner.get("count"))).containsExactly("text", 3);
      assertThat(((TorchRagged) inner.get("ids")).offsets().toLongArray())
          .containsExactly(0, 2, 4, 6);
    }
    assertRefused(
        () -> TensorChunks.of(longs(1), longs(1).reshape(1, 1)), "int64[1]", "int64[1,1]");
  }

  @Test
  void collateFunctionsAndTransformsRunOnSeveralThreadsInOrder() {
    List<List<Long>> expected =
        List.of(List.of(0L, 1L, 2L), List.of(3L, 4L, 5L), List.of(6L, 7L, 8L));
    TorchLoader loader = TorchLoader.of(ids(9)).batchSize(3).threads(3);
    assertThat(
            WorkersTest.read(
                loader
                    .collate(
                        batch -> {
                          TOGETHER.await();
                          return batch;
                        })
                    .iterator()))
        .isEqualTo(expected);
    assertThat(
            WorkersTest.read(
                loader
                    .batchSize(9)
                    .transform(
                        (row, random) -> {
                          TOGETHER.await();
                          return Map.of();
                        })
                    .iterator()))
        .containsExactly(expected.stream().flatMap(List::stream).toList());
  }

  @Test
  void aTransformIsSeededBySeedEpochAndRowAlone() {
    TorchLoader loader =
        TorchLoader.of(ids(60))
            .key("id")
            .shuffle(1)
            .transform((row, random) -> Map.of("noise", random.nextLong()));
    BiFunction<TorchLoader, Integer, Map<Long, Long>> noise =
        (each, epoch) -> {
          int number = epoch;
          Map<Long, Long> all = new HashMap<>();
          each.mapWorkers(
                  worker -> {
                    Map<Long, Long> own = new HashMap<>();
                    worker
                        .epoch(number)
                        .forEach(
                            batch ->
                                IntStream.range(0, batch.rows())
                                    .forEach(
                                        i ->
                                            own.put(
                                                batch.get("id").getLong(i),
                                                batch.get("noise").getLong(i))));
                    return own;
                  })
              .forEach(all::putAll);
          return all;
        };
    Map<Long, Long> first = noise.apply(loader, 0);
    assertThat(first.values()).hasSize(60).doesNotHaveDuplicates();
    assertThat(noise.apply(loader.workers(3).batchSize(7), 0)).isEqualTo(first);
    assertThat(noise.apply(loader, 1).values()).doesNotContainAnyElementsOf(first.values());
    assertThat(noise.apply(loader.shuffle(2), 0).values())
        .doesNotContainAnyElementsOf(first.values());
  }

  @Test
  void aTransformDecodesAndCrops() {
    TorchLoader encoded =
        TorchLoader.of(spark().sql("SELECT * FROM VALUES (X'010203'), (X'0405') AS t(image)"))
            .transform(
                (row, random) ->
                    Map.of(
                        "image", Tensor.fromBytes(DType.UINT8, row.value("image", byte[].class))));
    RowTransform crop = (row, random) -> Map.of("image", row.tensor("image").slice(0, 2));
    assertRefused(
        () -> tensors(encoded, "image"), "\"image\"", "uint8[2]", "uint8[3]", "ragged(\"image\")");
    assertThat(tensors(encoded.pad("image", Padding.with(0)).dtype("image", DType.INT64), "image"))
        .containsExactly(longs(1, 2, 3, 4, 5, 0).reshape(2, 3));

    TorchLoader ragged =
        TorchLoader.of(table("image", TensorKind.RAGGED, longs(1, 2, 3), longs(4, 5)))
            .transform(crop);
    assertThat(batches(ragged, batch -> batch.ragged("image").values().toLongArray()))
        .containsExactly(new long[] {1, 2, 4, 5});
    assertThat(tensors(ragged.stack("image"), "image"))
        .containsExactly(longs(1, 2, 4, 5).reshape(2, 2));
    assertThat(tensors(encoded.transform(crop).dtype("image", DType.INT64), "image"))
        .containsExactly(longs(1, 2, 4, 5).reshape(2, 2));
    assertRefused(() -> tensors(ragged.stack("imgae"), "image"), "\"imgae\"");
  }

  @Test
  void anElementBudgetBatchesRowsOfSimilarLength() {
    TorchLoader loader =
        TorchLoader.of(ids(300).withColumn("tokens", expr("sequence(0, id % 60)")))
            .elementBudget("tokens", 240)
            .pad("tokens", Padding.with(-1))
            .shuffleBuffer(1, 1 << 20);
    TensorFunction<TorchBatches, Integer> check =
        batches -> {
          AtomicInteger rows = new AtomicInteger();
          batches.forEach(
              batch -> {
                long real = batch.mask("tokens").countNonzero().getLong();
                assertThat(batch.get("tokens").size())
                    .isLessThanOrEqualTo(Math.min(240, real * 5 / 4));
                rows.addAndGet(batch.rows());
              });
          return rows.get();
        };
    assertThat(loader.mapPartitions(check)).containsExactly(100, 100, 100);
    assertThat(loader.workers(2).mapWorkers(worker -> check.apply(worker.epoch(0))))
        .containsExactly(150, 150);
  }

  @Test
  void theDriverResumesCountingOnlyWhatWasConsumed() {
    TorchLoader plain = TorchLoader.of(ids(100)).batchSize(7).prefetch(8);
    for (TorchLoader loader : List.of(plain, plain.shuffleBuffer(1, 5000), plain.shuffle(1))) {
      List<List<Long>> whole = WorkersTest.read(loader.epoch(2));
      LoaderState state;
      try (TorchBatches batches = loader.epoch(2)) {
        assertThat(WorkersTest.read(loader.resume(batches.state()).iterator())).isEqualTo(whole);
        IntStream.range(0, 3).forEach(step -> batches.next().close());
        assertThat(batches.hasNext()).isTrue();
        state = batches.state();
      }
      assertThat(WorkersTest.read(loader.resume(state).iterator()))
          .isEqualTo(whole.subList(3, whole.size()));
      assertRefused(
          () -> WorkersTest.read(loader.resume(state).batchSize(8).iterator()),
          "batchSize was 7 and is now 8");
      assertRefused(() -> loader.resume(state).mapPartitions(TorchBatches::hasNext), "mapWorkers");
    }
  }

  @Test
  void theDriverDrawsAProgressBar() {
    PrintStream console = System.err;
    ByteArrayOutputStream text = new ByteArrayOutputStream();
    System.setErr(new PrintStream(text, true, StandardCharsets.UTF_8));
    try {
      TorchLoader loader = TorchLoader.of(ids(100)).batchSize(10).progress(true);
      WorkersTest.read(loader.iterator());
      try (TorchBatches batches = loader.shuffle(1).epoch(4)) {
        IntStream.range(0, 5).forEach(step -> batches.next().close());
      }
    } finally {
      System.setErr(console);
    }
    assertThat(text.toString(StandardCharsets.UTF_8))
        .contains(
            "\repoch 0 [####################] 100%  10 batches",
            "\repoch 4 [##########          ]  50%  5 batches");
  }

  @Test
  void easyTrainFitsTheLoader() throws Exception {
    Dataset<Row> line =
        ids(64).selectExpr("array(float(id / 64)) AS x", "array(float(3 * id / 64 + 1)) AS y");
    DefaultTrainingConfig config =
        new DefaultTrainingConfig(Loss.l2Loss())
            .optOptimizer(Optimizer.sgd().setLearningRateTracker(Tracker.fixed(0.5f)).build());
    try (TorchData data = TorchLoader.of(line).batchSize(8).shuffle(1).open();
        Model model = Model.newInstance("line")) {
      model.setBlock(Linear.builder().setUnits(1).build());
      try (Trainer trainer = model.newTrainer(config)) {
        trainer.initialize(new Shape(1, 1));
        EasyTrain.fit(trainer, 40, data.asDataset(List.of("x"), List.of("y")), null);
        assertThat(model.getBlock().getParameters().get("weight").getArray().toFloatArray()[0])
            .isCloseTo(3, within(0.01f));
      }
      assertThat(
              List.of(
                  (long) data.state().epoch(),
                  data.state().step(),
                  data.stats().stage("collate").rows()))
          .containsExactly(39L, 8L, 40L * 64);
      try (TorchData resumed =
          TorchLoader.of(line).batchSize(8).shuffle(1).resume(data.state()).open()) {
        assertThat(resumed.firstEpoch()).isEqualTo(40);
      }
    }
  }
}
