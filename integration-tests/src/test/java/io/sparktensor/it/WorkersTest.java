package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.eventually;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.LoaderState;
import io.sparktensor.Padding;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.TorchWorker;
import io.sparktensor.spark.WorkerReport;
import io.sparktensor.torch.TorchBatches;
import java.io.File;
import java.io.IOException;
import java.io.Serial;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.FilterFunction;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("line")
class WorkersTest extends SparkSuite {
  private static final AtomicLong CALLS = new AtomicLong();
  private static final AtomicLong REFUSED = new AtomicLong();

  @Override
  public SparkConf conf() {
    return super.conf().setMaster("local[4,2]");
  }

  @AfterEach
  void noSpoolIsLeft() {
    eventually(() -> spoolFiles().isEmpty());
  }

  static List<File> spoolFiles() {
    return Arrays.stream(SparkEnv.get().blockManager().diskBlockManager().localDirs())
        .flatMap(root -> Arrays.stream(root.listFiles()))
        .flatMap(folder -> Arrays.stream(folder.listFiles()))
        .filter(file -> file.getName().startsWith("temp_local"))
        .toList();
  }

  private Dataset<Row> ids(long from, long to, int partitions) {
    return spark().range(from, to, 1, partitions).toDF();
  }

  /** Returns each batch's ids. */
  static List<List<Long>> read(TorchBatches batches) {
    List<List<Long>> all = new ArrayList<>();
    batches.forEach(
        batch -> all.add(Arrays.stream(batch.get("id").toLongArray()).boxed().toList()));
    return all;
  }

  private static List<Long> sorted(List<List<List<Long>>> workers) {
    return workers.stream().flatMap(List::stream).flatMap(List::stream).sorted().toList();
  }

  private static List<Long> upTo(long count) {
    return LongStream.range(0, count).boxed().toList();
  }

  @Test
  void case14_1001RowsOver4WorkersTakeEqualSteps() {
    Dataset<Row> skewed = ids(0, 990, 1).union(ids(990, 1001, 20).coalesce(7));
    List<List<List<Long>>> workers =
        TorchLoader.of(skewed)
            .batchSize(125)
            .workers(4)
            .mapWorkers(
                worker -> {
                  assertThat(worker.rank()).isEqualTo(TaskContext.getPartitionId());
                  assertThat(List.of(worker.count(), (int) worker.steps())).containsExactly(4, 3);
                  List<List<Long>> batches = new ArrayList<>();
                  worker
                      .epoch(0)
                      .forEach(
                          batch -> {
                            // A collective in every step, which hangs if any worker takes fewer.
                            BarrierTaskContext.get().barrier();
                            batches.add(Arrays.stream(batch.get().toLongArray()).boxed().toList());
                          });
                  return batches;
                });
    assertThat(sorted(workers)).isEqualTo(upTo(1001));
    assertThat(workers.stream().map(batches -> batches.stream().map(List::size).toList()))
        .containsExactly(
            List.of(125, 125, 1), List.of(125, 62, 63), List.of(125, 62, 63), List.of(125, 62, 63));
  }

  @Test
  void case15_epochsDifferAndRepeatOnEveryRun() {
    TorchLoader loader = TorchLoader.of(ids(0, 200, 3)).batchSize(16);
    for (TorchLoader shuffled : List.of(loader.shuffle(7), loader.shuffleBuffer(7, 4000))) {
      TensorFunction<TorchWorker, List<Object>> twoEpochs =
          worker -> List.of(read(worker.epoch(0)), read(worker.epoch(1)));
      List<List<Object>> run = shuffled.workers(2).mapWorkers(twoEpochs);
      assertThat(run.get(0).get(0)).isNotEqualTo(run.get(0).get(1));
      assertThat(shuffled.workers(2).threads(1).prefetch(5).mapWorkers(twoEpochs)).isEqualTo(run);
      assertThat(read(shuffled.epoch(0)))
          .isEqualTo(read(shuffled.iterator()))
          .isNotEqualTo(read(shuffled.epoch(1)))
          .isNotEqualTo(read(shuffled.seed(8).epoch(0)));
      assertThat(sorted(shuffled.mapPartitions(WorkersTest::read))).isEqualTo(upTo(200));
    }
    assertThat(loader.shuffle(7).mapWorkers(worker -> read(worker.epoch(1))))
        .containsExactly(read(loader.shuffle(7).epoch(1)));
  }

  @Test
  void aTableSortedByLabelGivesEveryWorkerEveryLabel() {
    List<List<List<Long>>> workers =
        TorchLoader.of(ids(0, 400, 4)).workers(4).mapWorkers(worker -> read(worker.epoch(0)));
    for (LongUnaryOperator label : List.<LongUnaryOperator>of(id -> id / 100, id -> id % 4)) {
      assertThat(workers)
          .allSatisfy(
              batches ->
                  assertThat(batches.get(0).stream().map(label::applyAsLong).distinct())
                      .hasSize(4));
    }
  }

  @Test
  void anyPlanWorksWithoutTheExchange() {
    // Newer releases would join the two sides into one partition.
    spark().conf().set("spark.sql.unionOutputPartitioning", false);
    Dataset<Row> frame = ids(0, 20, 4).coalesce(1).union(ids(20, 50, 2).distinct().coalesce(1));
    List<List<List<Long>>> workers =
        TorchLoader.of(frame)
            .batchSize(10)
            .workers(2)
            .exchange(false)
            .mapWorkers(worker -> read(worker.epoch(0)));
    assertThat(sorted(workers.subList(0, 1))).isEqualTo(upTo(20));
    assertThat(sorted(workers)).isEqualTo(upTo(50));
    assertThat(workers).allMatch(batches -> batches.size() == 3);
  }

  @Test
  void droppingReportsAndFillerIsMasked() {
    TorchLoader loader = TorchLoader.of(ids(0, 41, 2)).batchSize(10).workers(2);
    TorchLoader dropping = loader.dropUneven();
    assertThat(sorted(dropping.mapWorkers(worker -> read(worker.epoch(0)))))
        .hasSize(40)
        .doesNotHaveDuplicates();
    assertThat(dropping.stats().droppedRows()).isEqualTo(1);
    assertRefused(
        () -> dropping.workers(3).exchange(false).foreachWorker(worker -> {}),
        "drop every row",
        "the exchange");

    assertThat(
            sorted(
                loader
                    .fillUneven("real")
                    .mapWorkers(
                        worker -> {
                          List<List<Long>> real = new ArrayList<>();
                          worker
                              .epoch(0)
                              .forEach(
                                  batch -> {
                                    assertThat(batch.rows()).isEqualTo(10);
                                    real.add(
                                        Arrays.stream(
                                                batch
                                                    .get("id")
                                                    .get(batch.get("real"))
                                                    .toLongArray())
                                            .boxed()
                                            .toList());
                                  });
                          assertThat(real).hasSize(3);
                          return real;
                        })))
        .isEqualTo(upTo(41));
  }

  @Test
  void theQueryRunsOnceForAllEpochsAndIsSpooledInSparksDirectories() {
    CALLS.set(0);
    Dataset<Row> counted =
        ids(0, 100, 5).filter((FilterFunction<Row>) row -> CALLS.incrementAndGet() > 0);
    List<Integer> seen =
        TorchLoader.of(counted)
            .shuffle(1)
            .workers(2)
            .mapWorkers(
                worker -> {
                  assertThat(spoolFiles()).isNotEmpty();
                  assertThat(worker.epoch(9).next().rows())
                      .as("an epoch that is left open")
                      .isEqualTo(50);
                  return IntStream.range(0, 3)
                      .map(epoch -> read(worker.epoch(epoch)).get(0).size())
                      .sum();
                });
    assertThat(seen).containsExactly(150, 150);
    assertThat(CALLS).hasValue(100);

    Dataset<Row> ragged =
        Tensors.asRagged(counted.repartition(2).selectExpr("array(id) AS x"), "x");
    assertThat(TorchLoader.of(ragged).pad("x", Padding.with(0)).mapWorkers(TorchWorker::rows))
        .containsExactly(100L);
    assertThat(CALLS).hasValue(200);
  }

  @Test
  void aLoneWorkerNeedsNoShuffleAndLeavesNothingStored() {
    AtomicLong shuffled = new AtomicLong();
    AtomicLong jobs = new AtomicLong();
    Dataset<Row> computed = ids(0, 100, 4);
    Dataset<Row> scanned = throughParquet(computed);
    SparkListener listener =
        new SparkListener() {
          @Override
          public void onStageCompleted(SparkListenerStageCompleted stage) {
            shuffled.addAndGet(
                stage.stageInfo().taskMetrics().shuffleWriteMetrics().recordsWritten());
            if (stage.stageInfo().numTasks() == 3) {
              jobs.incrementAndGet();
            }
          }
        };
    sc().addSparkListener(listener);
    for (Dataset<Row> frame : List.of(computed, scanned)) {
      assertThat(
              sorted(TorchLoader.of(frame).shuffle(1).mapWorkers(worker -> read(worker.epoch(0)))))
          .isEqualTo(upTo(100));
    }
    // Events arrive in order, so this stage of three tasks is the last.
    ids(0, 3, 3).javaRDD().count();
    eventually(() -> jobs.get() == 1);
    assertThat(shuffled).hasValue(0);
    assertThat(jsc().getPersistentRDDs()).isEmpty();
    TorchLoader.of(ids(0, 100_000, 2)).workers(3).foreachWorker(worker -> {});
    eventually(() -> jobs.get() == 2);
    assertThat(shuffled.get())
        .as("a block for each bucket, and not a record for each row")
        .isBetween(1L, 200L);
    sc().removeSparkListener(listener);
  }

  @Test
  void aKeyMakesTheOrderIndependentOfTheSplits() {
    Dataset<Row> frame = ids(0, 90, 2).withColumn("name", expr("concat('row', id)"));
    for (String key : List.of("id", "name")) {
      List<Object> runs =
          Stream.of(frame, frame.repartition(7), frame.orderBy(col("id").desc()))
              .<Object>map(
                  input ->
                      TorchLoader.of(input)
                          .key(key)
                          .shuffle(3)
                          .batchSize(8)
                          .workers(3)
                          .mapWorkers(worker -> List.of(read(worker.epoch(1)), worker.state())))
              .toList();
      assertThat(runs).containsOnly(runs.get(0));
    }
    assertRefused(
        () -> TorchLoader.of(frame.union(frame.limit(1))).key("name").foreachWorker(worker -> {}),
        "\"name\"",
        "twice");
    assertRefused(
        () -> TorchLoader.of(frame.selectExpr("id / 2 AS half")).key("half").iterator(),
        "\"half\"",
        "double");
  }

  @Test
  void retriedTasksGiveTheSameOrder() {
    List<Integer> attempts = new CopyOnWriteArrayList<>();
    TorchLoader steady = TorchLoader.of(ids(0, 100, 4)).shuffle(5).batchSize(8);
    Dataset<Row> flaky =
        ids(0, 100, 4)
            .filter(
                (FilterFunction<Row>)
                    row ->
                        1 / (Math.abs(row.getLong(0) - 60) + TaskContext.get().attemptNumber())
                            >= 0);
    assertThat(
            TorchLoader.of(flaky)
                .shuffle(5)
                .batchSize(8)
                .onReport(report -> attempts.add(report.attempt()))
                .mapWorkers(
                    worker -> {
                      worker.report(Map.of());
                      List<List<Long>> batches = read(worker.epoch(0));
                      assertThat(TaskContext.get().attemptNumber()).isPositive();
                      return batches;
                    }))
        .isEqualTo(steady.mapWorkers(worker -> read(worker.epoch(0))));
    assertThat(attempts).containsExactly(0, 1);
  }

  @Test
  void aFailedJobResumesFromAReportedState() {
    TorchLoader loader =
        TorchLoader.of(ids(0, 101, 3)).batchSize(5).shuffle(2).prefetch(4).workers(2);
    List<List<List<Long>>> whole = loader.mapWorkers(worker -> read(worker.epoch(1)));

    List<WorkerReport> reports = new CopyOnWriteArrayList<>();
    assertThatThrownBy(
            () ->
                loader
                    .onReport(reports::add)
                    .foreachWorker(
                        worker -> {
                          TorchBatches batches = worker.epoch(1);
                          IntStream.range(0, 4).forEach(step -> batches.next().close());
                          assertThat(batches.hasNext()).isTrue();
                          if (worker.rank() == 1) {
                            worker.report(Map.of("state", batches.state().toString(), "loss", 0.5));
                            throw new IOException("the GPU fell off the bus");
                          }
                          for (int epoch = 2; ; epoch++) {
                            read(worker.epoch(epoch));
                          }
                        }))
        .hasMessageContaining("Worker 1 failed")
        .hasRootCauseMessage("the GPU fell off the bus");
    nothingLeaks();

    assertThat(reports)
        .singleElement()
        .matches(report -> report.rank() == 1 && report.values().get("loss").equals(0.5));
    LoaderState state = LoaderState.parse((String) reports.get(0).values().get("state"));
    assertThat(loader.resume(state).mapWorkers(worker -> read(worker.epoch(worker.firstEpoch()))))
        .isEqualTo(whole.stream().map(batches -> batches.subList(4, batches.size())).toList());
    assertRefused(
        () -> loader.workers(1).resume(state).foreachWorker(worker -> {}),
        "workers was 2 and is now 1");
  }

  @Test
  void workersTakeNamedDataAndTheirListenerCanStopThem() {
    TorchLoader loader =
        TorchLoader.of(ids(0, 10, 2))
            .workers(2)
            .withData("validation", TorchLoader.of(ids(10, 17, 1)).batchSize(2));
    List<List<List<Long>>> validation =
        loader.mapWorkers(
            worker -> {
              worker.data("main").close();
              return read(worker.data("validation").epoch(0));
            });
    assertThat(sorted(validation)).isEqualTo(upTo(17).subList(10, 17));
    assertThat(validation).allMatch(batches -> batches.size() == 2);
    assertThatThrownBy(
            () ->
                loader
                    .onReport(
                        report -> {
                          throw new IllegalStateException("stop early");
                        })
                    .foreachWorker(worker -> worker.report(Map.of("loss", 1))))
        .hasMessage("stop early");
    assertRefused(loader::iterator, "mapWorkers");
  }

  @Test
  void workersThatWaitForTheListenerEndWithTheirJob() {
    CALLS.set(0);
    REFUSED.set(0);
    TorchLoader loader = TorchLoader.of(ids(0, 8, 2)).workers(4);
    assertThatThrownBy(
            () ->
                loader
                    .onReport(
                        report -> {
                          eventually(() -> CALLS.get() == 4);
                          sc().cancelAllJobs();
                          eventually(() -> Thread.currentThread().isInterrupted());
                        })
                    .foreachWorker(
                        worker -> {
                          CALLS.incrementAndGet();
                          try {
                            while (true) {
                              worker.report(Map.of());
                            }
                          } catch (TensorException refusal) {
                            REFUSED.incrementAndGet();
                          }
                        }))
        .hasMessageContaining("cancelled");
    eventually(() -> REFUSED.get() == 4);
    assertThat(loader.mapWorkers(TorchWorker::rows)).containsExactly(2L, 2L, 2L, 2L);
  }

  /** As when the driver lacks a class that the executors have. */
  private static final class Unreadable extends RuntimeException {
    @Serial private static final long serialVersionUID = 1;

    @Serial
    private Object readResolve() {
      if (Thread.currentThread().getName().startsWith("spark-tensor")) {
        throw new NoClassDefFoundError("only/on/Executors");
      }
      return this;
    }
  }

  @Test
  void aFailureThatTheDriverCannotReadStillEndsTheJob() {
    assertThatThrownBy(
            () ->
                TorchLoader.of(ids(0, 8, 2))
                    .workers(2)
                    .foreachWorker(
                        worker -> {
                          throw new Unreadable();
                        }))
        .hasMessageContaining("Unreadable");
  }

  @Test
  void aClusterThatCannotRunTheWorkersIsRefusedAtOnce() {
    TorchLoader loader = TorchLoader.of(ids(0, 10, 1));
    assertRefused(() -> loader.workers(5).foreachWorker(worker -> {}), "5 workers", "4 task slots");
    for (String setting :
        List.of("spark.dynamicAllocation.enabled", "spark.io.encryption.enabled")) {
      sc().conf().set(setting, "true");
      try {
        assertRefused(() -> loader.workers(2).foreachWorker(worker -> {}), setting);
      } finally {
        sc().conf().remove(setting);
      }
    }
    assertRefused(
        () -> TorchLoader.of(ids(0, 1, 1)).workers(2).foreachWorker(worker -> {}),
        "[1, 0]",
        "fewer workers");
    assertThat(TorchLoader.of(ids(0, 0, 1)).workers(2).mapWorkers(TorchWorker::steps))
        .containsExactly(0L, 0L);
  }

  @Test
  void statisticsReachTheLoaderAndSparksUi() {
    Queue<String> shown = new ConcurrentLinkedQueue<>();
    SparkListener ui =
        new SparkListener() {
          @Override
          public void onStageCompleted(SparkListenerStageCompleted stage) {
            stage
                .stageInfo()
                .accumulables()
                .values()
                .foreach(info -> shown.add(info.name() + " " + info.value()));
          }
        };
    sc().addSparkListener(ui);
    TorchLoader loader = TorchLoader.of(ids(0, 100, 2)).transform((row, random) -> Map.of());
    loader.foreachWorker(
        worker -> IntStream.range(0, 3).forEach(epoch -> read(worker.epoch(epoch))));
    assertThat(loader.stats().stages())
        .extracting(stage -> stage.name() + " " + stage.rows())
        .containsExactly("spool 100", "read 300", "transform 300", "collate 300");
    assertThat(loader.stats().stage("collate").bytes()).isEqualTo(2400);
    eventually(() -> shown.contains("Some(spark-tensor main: collate rows) Some(300)"));
    eventually(
        () ->
            shown.stream()
                .anyMatch(text -> text.contains("main: verdict") && text.contains("bottleneck")));
    sc().removeSparkListener(ui);
  }
}
