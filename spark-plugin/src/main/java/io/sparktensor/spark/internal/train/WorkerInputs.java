package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.DriverChannel;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.spark.SparkContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.jspecify.annotations.Nullable;
import scala.Function1;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/**
 * The rows of each load on their way to the workers. Closing it deletes what Spark keeps of them.
 */
public final class WorkerInputs implements AutoCloseable {
  private final List<RowRouting> routes = new ArrayList<>();
  private final List<RDD<?>> inputs = new ArrayList<>();
  private final WorkerSlots slots;
  private final int workers;
  private final DriverChannel rendezvous;

  public WorkerInputs(SparkContext spark, List<LoaderSpec.Planned> plans, int workers) {
    try {
      for (LoaderSpec.Planned plan : plans) {
        JavaRDD<RowReader> rows = plan.readers();
        RowRouting route = RowRouting.of(plan, workers, rows.getNumPartitions());
        RDD<?> sent = route.send(rows, plan.load(), workers);
        routes.add(route);
        inputs.add(sent);
        route.prepare(sent);
      }
    } catch (Exception e) {
      deleteInputs();
      throw e;
    }
    this.workers = workers;
    this.slots =
        new WorkerSlots(
            spark,
            inputs,
            workers,
            (input, partition, rank) ->
                routes.get(input) != RowRouting.OWN || partition % workers == rank);
    this.rendezvous = new DriverChannel(spark, new Rendezvous(workers));
  }

  /**
   * What a worker's task does. It spools each load, in order, with {@code spool}; {@code allGather}
   * is {@link Rendezvous#join}.
   */
  public interface Task extends Serializable {
    @Nullable Object run(
        int rank,
        BiFunction<Integer, LoaderSpec, Spooled> spool,
        Function<String, List<String>> allGather);
  }

  /** Returns an RDD with each worker's result, which is a barrier if there are several. */
  public JavaRDD<Object> map(Task task) {
    ClassTag<Object> any = ClassTag$.MODULE$.AnyRef();
    Runner runner = new Runner(task, routes, workers, rendezvous.name());
    return (workers == 1
            ? slots.mapPartitions(runner, false, any)
            : slots.barrier().mapPartitions(runner, false, any))
        .toJavaRDD();
  }

  @Override
  public void close() {
    rendezvous.close();
    deleteInputs();
  }

  private void deleteInputs() {
    IntStream.range(0, inputs.size()).forEach(i -> routes.get(i).delete(inputs.get(i)));
  }

  private record Runner(Task task, List<RowRouting> routes, int workers, String rendezvous)
      implements Function1<
              scala.collection.Iterator<WorkerSlots.Slot>, scala.collection.Iterator<Object>>,
          Serializable {
    @Override
    public scala.collection.Iterator<Object> apply(
        scala.collection.Iterator<WorkerSlots.Slot> slots) {
      TaskEnvironments.becomeWorker();
      WorkerSlots.Slot slot = slots.next();
      Function<String, List<String>> allGather =
          workers == 1 ? List::of : Rendezvous.join(rendezvous, slot.rank());
      return Scala.seq(
              Collections.<Object>singletonList(
                  task.run(
                      slot.rank(),
                      (input, load) -> spool(slot, input, load, allGather),
                      allGather)))
          .iterator();
    }

    private Spooled spool(
        WorkerSlots.Slot slot,
        int input,
        LoaderSpec load,
        Function<String, List<String>> allGather) {
      return load.spool(
          spool -> routes.get(input).receive(slot, input, load, workers, spool),
          slot.rank(),
          allGather);
    }
  }
}
