package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorFunction;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.session.Settings;
import java.util.List;
import java.util.Map;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.SparkSession;

/**
 * Runs a function on workers: one Spark job, whose last stage is a barrier if there are several.
 */
public final class WorkerJob {
  private WorkerJob() {}

  /** Refuses a cluster that cannot run the workers, before any query has run. */
  public static void check(SparkSession spark, int workers, boolean spools) {
    if (spools) {
      Settings.checkSpoolAllowed(spark);
    }
    if (workers > 1) {
      LoaderChecks.checkBarrier(spark.sparkContext(), workers);
    }
  }

  /** Returns the function's results by rank. The first name is the main data's. */
  @SuppressWarnings("unchecked")
  public static <R> List<R> run(
      SparkSession spark,
      List<String> names,
      List<LoaderSpec.Planned> plans,
      Map<String, DatasetLoaderSpec> opened,
      int workers,
      WorkerInbox.Listener listener,
      TensorFunction<Worker, R> function) {
    List<LoaderSpec> loads = plans.stream().map(LoaderSpec.Planned::load).toList();
    try (WorkerInputs inputs = new WorkerInputs(spark.sparkContext(), plans, workers);
        WorkerInbox inbox = new WorkerInbox(spark.sparkContext(), listener)) {
      JavaRDD<Object> results =
          inputs.map(new WorkerTask(names, loads, opened, workers, inbox.channel(), function));
      try {
        return (List<R>) Jobs.cancellable(spark.sparkContext(), results::collect);
      } catch (Exception e) {
        throw inbox.explain(e);
      }
    }
  }
}
