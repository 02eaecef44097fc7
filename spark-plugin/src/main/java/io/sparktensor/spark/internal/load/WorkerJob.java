package io.sparktensor.spark.internal.load;

import io.sparktensor.TensorFunction;
import io.sparktensor.internal.load.Exchange;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.spark.TorchWorker;
import io.sparktensor.spark.WorkerReport;
import io.sparktensor.spark.internal.catalyst.Cluster;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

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
      Consumer<WorkerReport> listener,
      TensorFunction<TorchWorker, R> function) {
    List<Load> loads = plans.values().stream().map(Load.Planned::load).toList();
    List<RDD<?>> inputs = new ArrayList<>();
    List<RDD<?>> shuffles = new ArrayList<>();
    for (Load.Planned plan : plans.values()) {
      JavaRDD<InternalRow> rows = Frames.rows(plan.frame());
      LoadOptions options = plan.load().options();
      inputs.add(
          options.exchange
              ? RowExchange.send(rows, plan.load(), new Exchange(options.seed, workers))
              : rows.rdd());
      if (options.exchange) {
        shuffles.add(inputs.get(inputs.size() - 1));
      }
    }
    WorkerSlots slots =
        new WorkerSlots(
            inputs,
            workers,
            (input, partition, rank) ->
                loads.get(input).options().exchange || partition % workers == rank);
    try (WorkerInbox inbox = new WorkerInbox(slots.context(), listener)) {
      WorkerTask<R> task =
          new WorkerTask<>(List.copyOf(plans.keySet()), loads, workers, inbox.channel(), function);
      ClassTag<Object> any = ClassTag$.MODULE$.AnyRef();
      RDD<Object> results =
          workers == 1
              ? slots.mapPartitions(task, false, any)
              : slots.barrier().mapPartitions(task, false, any);
      try {
        return (List<R>) results.toJavaRDD().collect();
      } catch (Exception e) {
        throw inbox.explain(e);
      }
    } finally {
      shuffles.forEach(Cluster::deleteShuffle);
    }
  }
}
