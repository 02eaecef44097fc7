package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.load.Exchange;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.compat.DriverChannel;
import io.sparktensor.spark.internal.compat.Scala;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Function;
import org.apache.spark.Partition;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.jspecify.annotations.Nullable;
import scala.Function1;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** The rows of each load on their way to the workers. Closing it deletes the shuffles. */
public final class WorkerInputs implements AutoCloseable {
  private final List<RDD<?>> shuffles = new ArrayList<>();
  private final WorkerSlots slots;
  private final int workers;
  private final DriverChannel rendezvous;

  public WorkerInputs(List<Load.Planned> plans, int workers) {
    List<RDD<?>> inputs = new ArrayList<>();
    for (Load.Planned plan : plans) {
      JavaRDD<RecordCursor> rows = plan.cursors();
      LoadOptions options = plan.load().options();
      if (options.exchange) {
        shuffles.add(RowExchange.send(rows, plan.load(), new Exchange(options.seed, workers)));
      }
      inputs.add(options.exchange ? shuffles.get(shuffles.size() - 1) : rows.rdd());
    }
    this.workers = workers;
    this.slots =
        new WorkerSlots(
            inputs,
            workers,
            (input, partition, rank) ->
                plans.get(input).load().options().exchange || partition % workers == rank);
    this.rendezvous =
        new DriverChannel(plans.get(0).spark().sparkContext(), new Rendezvous(workers));
  }

  /**
   * What a worker's task does. It spools each load, in order, with {@code spool}; {@code allGather}
   * is {@link Rendezvous#join}.
   */
  public interface Task extends Serializable {
    @Nullable Object run(
        int rank,
        BiFunction<Integer, Load, Spooled> spool,
        Function<String, List<String>> allGather);
  }

  /** Returns an RDD with each worker's result, which is a barrier if there are several. */
  public JavaRDD<Object> map(Task task) {
    ClassTag<Object> any = ClassTag$.MODULE$.AnyRef();
    Runner runner = new Runner(task, workers, rendezvous.name());
    return (workers == 1
            ? slots.mapPartitions(runner, false, any)
            : slots.barrier().mapPartitions(runner, false, any))
        .toJavaRDD();
  }

  @Override
  public void close() {
    rendezvous.close();
    shuffles.forEach(Cluster::deleteShuffle);
  }

  private record Runner(Task task, int workers, String rendezvous)
      implements Function1<
              scala.collection.Iterator<WorkerSlots.Slot>, scala.collection.Iterator<Object>>,
          Serializable {
    @Override
    public scala.collection.Iterator<Object> apply(
        scala.collection.Iterator<WorkerSlots.Slot> slots) {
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
        WorkerSlots.Slot slot, int input, Load load, Function<String, List<String>> allGather) {
      return load.spool(
          spool -> {
            if (load.options().exchange) {
              RowExchange.receive(slot, input, new Exchange(load.options().seed, workers), spool);
              return;
            }
            for (Partition partition : slot.partitions().get(input)) {
              spool.addAll(load.framer(slot.read(input, partition), partition.index()));
            }
            spool.seal();
          },
          slot.rank(),
          allGather);
    }
  }
}
