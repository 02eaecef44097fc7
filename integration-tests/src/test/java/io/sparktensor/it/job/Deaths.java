package io.sparktensor.it.job;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.LoaderState;
import io.sparktensor.Snapshot;
import io.sparktensor.spark.Snapshots;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.TorchWorker;
import io.sparktensor.torch.TorchBatches;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.api.java.function.FilterFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;

/** An executor's JVM ends at once, halfway through a task. */
final class Deaths {
  private Deaths() {}

  private static void dieOnce(String marker) {
    if (new File(marker).mkdir()) {
      Runtime.getRuntime().halt(137);
    }
  }

  /** Returns the table, whose reader dies after a task has passed on most of its rows. */
  private static Dataset<Row> deadly(Job job, String marker) {
    return job.table()
        .filter(
            (FilterFunction<Row>)
                row -> {
                  if (row.getLong(0) == 1240) {
                    dieOnce(marker);
                  }
                  return true;
                });
  }

  private static void assertSurvives(
      Job job, Dataset<Row> rows, String format, String marker, String condition) {
    rows.write().format(format).save(marker + "-out");
    assertThat(new File(marker)).exists();
    Job.assertWhole(job.spark.read().format(format).load(marker + "-out"), condition);
  }

  static void inBatchUdf(Job job) {
    String marker = job.folder + "/udf";
    Dataset<Row> doubled =
        TensorMapper.of(job.table())
            .batchSize(1)
            .schema(job.table().schema())
            .mapBatches(
                batch -> {
                  if (batch.tensor("id").getLong(0) == 1240) {
                    dieOnce(marker);
                  }
                  return batch.with("x", batch.tensor("x").multiply(2));
                });
    assertSurvives(job, doubled, "parquet", marker, "tensor_sum(x) = 2 * id + 2");
  }

  static void inWrite(Job job) {
    String marker = job.folder + "/write";
    assertSurvives(job, deadly(job, marker), "tensor", marker, "tensor_sum(x) = id + 1");
  }

  /** With a shuffle, the dead executor also takes the output of finished tasks with it. */
  static void inSnapshot(Job job) {
    String path = job.folder + "/snapshot";
    Snapshots.write(deadly(job, path + "-1"), path, SaveMode.ErrorIfExists);
    Job.assertWhole(job.spark.read().format("tensor").load(path), "tensor_sum(x) = id + 1");
    Snapshot shuffled = Snapshots.write(deadly(job, path + "-2"), path, SaveMode.Overwrite, 1);
    assertThat(List.of(new File(path + "-1"), new File(path + "-2"))).allMatch(File::exists);
    Job.assertWhole(job.spark.read().format("tensor").load(path), "tensor_sum(x) = id + 1");
    assertThat(
            TorchLoader.of(job.spark, shuffled).batchSize(250).workers(4).mapWorkers(Deaths::ids))
        .allMatch(batches -> batches.size() == 2)
        .doesNotHaveDuplicates();
  }

  static void inPrediction(Job job) throws IOException {
    String marker = job.folder + "/predict";
    assertSurvives(
        job,
        Summer.predictor(job.table()).predict(deadly(job, marker)),
        "parquet",
        marker,
        "sum = id + 1");
  }

  /** It needs every slot, so the resumed job must wait for the executor's replacement. */
  static void inTraining(Job job) {
    String marker = job.folder + "/train";
    TorchLoader loader = TorchLoader.of(job.table()).key("id").shuffle(1).batchSize(50).workers(4);
    List<List<String>> whole = loader.mapWorkers(Deaths::ids);
    AtomicReference<String> state = new AtomicReference<>();
    assertThatThrownBy(
            () ->
                loader
                    .onReport(report -> state.set((String) report.values().get("state")))
                    .foreachWorker(
                        worker -> {
                          TorchBatches batches = worker.epoch(0);
                          for (int step = 0; step < 3; step++) {
                            batches.next().close();
                          }
                          if (worker.rank() == 1) {
                            worker.report(Map.of("state", worker.state().toString()));
                            dieOnce(marker);
                          }
                          // As in a collective with the dead worker.
                          BarrierTaskContext.get().barrier();
                        }))
        .hasMessageContaining("ExecutorLostFailure");
    assertThat(loader.resume(LoaderState.parse(state.get())).mapWorkers(Deaths::ids))
        .isEqualTo(whole.stream().map(batches -> batches.subList(3, 10)).toList());
  }

  private static List<String> ids(TorchWorker worker) {
    List<String> batches = new ArrayList<>();
    worker.epoch(0).forEach(batch -> batches.add(Arrays.toString(batch.get("id").toLongArray())));
    return batches;
  }
}
