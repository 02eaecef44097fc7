package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorFunction;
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
  public static void check(SparkSession spark, int workers) {
    LoaderChecks.checkSpoolAllowed(spark);
    if (workers > 1) {
      LoaderChecks.checkBarrier(spark.sparkContext(), workers);
    }
  }

  /** Returns the function's results by rank. The first plan is the main data. */
  @SuppressWarnings("unchecked")
  public static <R> List<R> run(
      Map<String, Load.Planned> plans,
      int workers,
      WorkerInbox.Listener listener,
      TensorFunction<Worker, R> function) {
    List<Load> loads = plans.values().stream().map(Load.Planned::load).toList();
    try (WorkerInputs inputs = new WorkerInputs(List.copyOf(plans.values()), workers);
        WorkerInbox inbox =
            new WorkerInbox(plans.values().iterator().next().spark().sparkContext(), listener)) {
      JavaRDD<Object> results =
          inputs.map(
              new WorkerTask(
                  List.copyOf(plans.keySet()), loads, workers, inbox.channel(), function));
      try {
        return (List<R>) results.collect();
      } catch (Exception e) {
        throw inbox.explain(e);
      }
    }
  }
}
