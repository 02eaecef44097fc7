package io.sparktensor.it.job;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.TensorFunction;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;

/** The driver of the cluster's scenarios. It says which have passed. */
public final class Job {
  static final int ROWS = 2000;

  final SparkSession spark;
  final String folder;

  public interface Scenario {
    void run(Job job) throws Exception;
  }

  private Job(SparkSession spark, String folder) {
    this.spark = spark;
    this.folder = folder;
  }

  public static Map<String, Scenario> scenarios() {
    Map<String, Scenario> all = new LinkedHashMap<>();
    all.put("tensors cross JVMs", Uses::crossJvms);
    all.put("torch loads once for all sessions", Uses::loadTorchOnce);
    all.put("a stream is mapped and scored", Uses::stream);
    all.put("what is too large is refused", Resources::refuseWhatIsTooLarge);
    all.put("a cancelled job leaves nothing", Resources::cancel);
    all.put("200 epochs stay flat", Resources::soak);
    all.put("an executor dies in a batch UDF", Deaths::inBatchUdf);
    all.put("an executor dies in a write", Deaths::inWrite);
    all.put("an executor dies in a snapshot", Deaths::inSnapshot);
    all.put("an executor dies in a prediction", Deaths::inPrediction);
    all.put("a worker dies and training resumes", Deaths::inTraining);
    return all;
  }

  public static void main(String[] args) throws IOException {
    try (SparkSession spark = SparkSession.builder().getOrCreate()) {
      spark.sparkContext().setLogLevel("ERROR");
      Job job = new Job(spark, Files.createDirectories(Path.of(args[0])).toString());
      Tensors.writer(
              spark
                  .range(0, ROWS, 1, 8)
                  .selectExpr("id", "tensor(array(id, 1), array(2), 'float32') AS x"))
          .parquet(job.folder + "/table");
      scenarios()
          .forEach(
              (name, scenario) -> {
                System.out.println("started: " + name);
                try {
                  scenario.run(job);
                  System.out.println("passed: " + name);
                } catch (Throwable failure) {
                  System.out.println("failed: " + name);
                  failure.printStackTrace(System.out);
                }
              });
    }
  }

  /** Row i has the {@code id} i and the {@code x} [i, 1]. */
  Dataset<Row> table() {
    return spark.read().parquet(folder + "/table");
  }

  /** Asserts that each id is there once, and that a condition holds in every row. */
  static void assertWhole(Dataset<Row> rows, String condition) {
    assertThat(
            rows.selectExpr("count(*)", "count(DISTINCT id)", "count_if(" + condition + ")")
                .first())
        .isEqualTo(RowFactory.create((long) ROWS, (long) ROWS, (long) ROWS));
  }

  /** Runs a function in each of the four slots at once, and so in both executors. */
  <T> List<T> everywhere(TensorFunction<Integer, T> function) {
    return TorchLoader.of(spark.range(0, 4, 1, 4))
        .exchange(false)
        .workers(4)
        .mapWorkers(
            worker -> {
              worker.close();
              BarrierTaskContext.get().barrier();
              return function.apply(worker.rank());
            });
  }
}
