package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Failures;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.compat.DriverChannel;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.session.Settings;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;
import scala.Function1;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/**
 * Sends the rows of DataFrames to workers, and runs a function on each: one Spark job, whose last
 * stage is a barrier if there are several workers. Closing it deletes what Spark keeps of the rows.
 */
public final class WorkerJob implements AutoCloseable {
  /** How long an executor may take to register, at the start or in place of a lost one. */
  private static final Duration START_UP = Duration.ofSeconds(30);

  private final SparkContext spark;
  private final int workers;
  private final List<RowRouting> inputs = new ArrayList<>();
  private final DriverChannel rendezvous;
  private final WorkerInbox inbox;

  /** Refuses a cluster that cannot run the workers. Call it before any query runs. */
  public static void check(SparkSession spark, int workers, boolean spools) {
    if (spools) {
      Settings.checkSpoolAllowed(spark);
    }
    if (workers > 1) {
      checkBarrier(spark.sparkContext(), workers);
    }
  }

  /** Spark itself would wait ten minutes for slots before it gave up. */
  private static void checkBarrier(SparkContext spark, int workers) {
    if (spark.getConf().getBoolean("spark.dynamicAllocation.enabled", false)) {
      throw new TensorException(
          "%d workers must start together, which Spark refuses under dynamic allocation. Set spark.dynamicAllocation.enabled to false, or use one worker."
              .formatted(workers));
    }
    long start = System.nanoTime();
    while (Cluster.slots(spark) < workers
        && !spark.isLocal()
        && System.nanoTime() - start < START_UP.toNanos()) {
      LockSupport.parkNanos(Duration.ofMillis(100).toNanos());
    }
    if (Cluster.slots(spark) < workers) {
      throw new TensorException(
          "%d workers must run at once, but the cluster has %d task slots. Use fewer workers, add executors, or lower spark.task.cpus or spark.task.resource.gpu.amount."
              .formatted(workers, Cluster.slots(spark)));
    }
  }

  public WorkerJob(
      SparkSession session,
      int workers,
      Collection<? extends LoaderSpec> specs,
      WorkerInbox.Listener listener) {
    this.spark = session.sparkContext();
    this.workers = workers;
    try {
      for (LoaderSpec spec : specs) {
        if (spec instanceof DataFrameLoaderSpec frame) {
          RowRouting input = RowRouting.of(frame, workers);
          inputs.add(input);
          input.prepare();
        }
      }
    } catch (Exception e) {
      inputs.forEach(RowRouting::delete);
      throw e;
    }
    this.rendezvous = new DriverChannel(spark, new Rendezvous(workers));
    this.inbox = new WorkerInbox(spark, listener);
  }

  /** What each worker does. */
  public interface Task extends Serializable {
    @Nullable Object run(Worker worker);
  }

  /** Returns an RDD with one partition for each worker, which holds the result of its task. */
  public JavaRDD<Object> map(Task task) {
    WorkerSlots slots = new WorkerSlots(spark, inputs, workers);
    ClassTag<Object> any = ClassTag$.MODULE$.AnyRef();
    Runner runner = new Runner(task, inputs, workers, rendezvous.name(), inbox.channel());
    return (workers == 1
            ? slots.mapPartitions(runner, false, any)
            : slots.barrier().mapPartitions(runner, false, any))
        .toJavaRDD();
  }

  /** Returns the results by rank, or throws the first failure of a worker or of the listener. */
  @SuppressWarnings("unchecked")
  public <R> List<R> run(TensorFunction<Worker, R> task) {
    JavaRDD<Object> results = map(worker -> WorkerInbox.reportingFailure(worker, task));
    try {
      return (List<R>) Jobs.cancellable(spark, results::collect);
    } catch (Exception e) {
      throw inbox.explain(e);
    }
  }

  @Override
  public void close() {
    Failures.closeAll(List.of(inbox, rendezvous, () -> inputs.forEach(RowRouting::delete)));
  }

  private record Runner(
      Task task, List<RowRouting> inputs, int workers, String rendezvous, String inbox)
      implements Function1<
              scala.collection.Iterator<WorkerSlots.Slot>, scala.collection.Iterator<Object>>,
          Serializable {
    @Override
    public scala.collection.Iterator<Object> apply(
        scala.collection.Iterator<WorkerSlots.Slot> slots) {
      TaskEnvironments.becomeWorker();
      WorkerSlots.Slot slot = slots.next();
      Function<String, List<String>> allGather =
          workers == 1 ? List::of : Rendezvous.join(rendezvous, slot.index());
      Object result =
          task.run(new Worker(TaskContext.get(), slot, workers, inputs, allGather, inbox));
      return Scala.seq(Collections.<Object>singletonList(result)).iterator();
    }
  }
}
