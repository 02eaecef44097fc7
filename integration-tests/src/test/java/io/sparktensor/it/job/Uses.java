package io.sparktensor.it.job;

import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.engine.Engine;
import io.sparktensor.DType;
import io.sparktensor.LoaderStats;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.ml.TensorMinMaxScaler;
import io.sparktensor.torch.TorchBatches;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.StructType;

/** Ordinary work, where executors have class loaders of their own. */
final class Uses {
  private Uses() {}

  static void crossJvms(Job job) {
    Tensor one = Tensor.of(new float[] {1, 1});
    Job.assertWhole(
        Tensors.mapBatches(job.table(), 64, batch -> batch.with("x", batch.tensor("x").add(one)))
            .repartition(3),
        "tensor_sum(x) = id + 3");
    assertThat(
            job.table()
                .javaRDD()
                .map(row -> row.<Tensor>getAs("x"))
                .repartition(2)
                .reduce(Tensor::add))
        .isEqualTo(Tensor.of(new float[] {Job.ROWS * (Job.ROWS - 1) / 2f, Job.ROWS}));
    TorchLoader loader = TorchLoader.of(job.table());
    try (TorchBatches batches = loader.iterator()) {
      batches.forEach(batch -> {});
    }
    assertThat(loader.stats().stage("scan").rows()).isEqualTo(Job.ROWS);
    List<Object> results =
        loader
            .mapWorkers(
                worker ->
                    new ArrayList<Object>(
                        List.of(
                            worker.stats(),
                            worker.state(),
                            TensorSpec.fixed(DType.INT8, 2),
                            Preprocessor.none())))
            .get(0);
    assertThat(((LoaderStats) results.get(0)).stage("spool").rows()).isEqualTo(Job.ROWS);
    assertThat(results.get(1).toString()).contains("\"step\":0");
    assertThat(results.get(2)).isEqualTo(TensorSpec.fixed(DType.INT8, 2));
    assertThat(((Preprocessor) results.get(3)).toJson()).isEqualTo(Preprocessor.none().toJson());
    // Each of the two executors reads the files. A filter sends the same rows through a shuffle.
    TorchLoader sharing = loader.workers(4);
    assertThat(sharing.mapWorkers(worker -> worker.state().toString()))
        .isEqualTo(
            TorchLoader.of(job.table().where("id >= 0"))
                .workers(4)
                .mapWorkers(worker -> worker.state().toString()));
    assertThat(sharing.stats().stage("scan").rows()).isEqualTo(2L * Job.ROWS);
    assertThat(sharing.stats().stage("spool").rows()).isEqualTo(Job.ROWS);
    Job.assertWhole(
        new TensorMinMaxScaler().setInputCols("x").fit(job.table()).transform(job.table()),
        "tensor_max(x) <= 1");
  }

  /** A JVM refuses a native library to a second class loader. */
  static void loadTorchOnce(Job job) throws IOException {
    Set<String> engines = new HashSet<>(job.everywhere(rank -> engine()));
    for (SparkSession session : List.of(job.spark, job.spark.newSession())) {
      Dataset<Row> table = session.read().parquet(job.folder + "/table");
      Job.assertWhole(Summer.predictor(table).predict(table), "sum = id + 1");
      engines.addAll(
          table
              .map((MapFunction<Row, String>) row -> engine(), Encoders.STRING())
              .distinct()
              .collectAsList());
    }
    assertThat(engines).hasSize(2);
  }

  private static String engine() {
    return ProcessHandle.current().pid()
        + " "
        + System.identityHashCode(Engine.getEngine("PyTorch"));
  }

  static void stream(Job job) throws Exception {
    StructType schema = job.table().schema();
    Dataset<Row> arriving =
        job.spark
            .readStream()
            .schema(schema)
            .option("maxFilesPerTrigger", 3)
            .parquet(job.folder + "/table");
    Dataset<Row> doubled =
        TensorMapper.of(arriving)
            .schema(schema)
            .mapBatches(batch -> batch.with("x", batch.tensor("x").multiply(2)));
    StreamingQuery query =
        Summer.predictor(job.table())
            .predict(doubled)
            .writeStream()
            .option("checkpointLocation", job.folder + "/checkpoint")
            .trigger(Trigger.AvailableNow())
            .start(job.folder + "/streamed");
    query.awaitTermination();
    assertThat(query.recentProgress()).hasSizeGreaterThanOrEqualTo(3);
    Job.assertWhole(
        job.spark.read().parquet(job.folder + "/streamed"),
        "sum = 2 * id + 2 AND tensor_sum(x) = sum");
  }
}
