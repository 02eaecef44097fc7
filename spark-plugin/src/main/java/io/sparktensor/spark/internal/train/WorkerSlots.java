package io.sparktensor.spark.internal.train;

import io.sparktensor.spark.internal.compat.Scala;
import java.io.Serial;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.apache.spark.Dependency;
import org.apache.spark.NarrowDependency;
import org.apache.spark.Partition;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import scala.reflect.ClassTag$;

/**
 * An RDD with one partition for each worker, whose task may read chosen partitions of other RDDs.
 * It depends on the shuffles behind those RDDs and not on the RDDs themselves. Spark therefore runs
 * what they need first, and barrier mode, which refuses a union or a coalesce in its stage, sees
 * none.
 */
final class WorkerSlots extends RDD<WorkerSlots.Slot> {
  @Serial private static final long serialVersionUID = 1;

  private final transient Partition[] slots;

  /**
   * One worker's partition, which is also its only element.
   *
   * @param index the worker's rank
   * @param partitions those that it may read, for each input
   */
  record Slot(int index, List<List<Partition>> partitions) implements Partition {}

  WorkerSlots(SparkContext spark, List<RowRouting> inputs, int workers) {
    super(
        spark,
        Scala.seq(shufflesBehind(inputs.stream().<RDD<?>>map(RowRouting::sent).toList())),
        ClassTag$.MODULE$.apply(Slot.class));
    this.slots = new Partition[workers];
    Arrays.setAll(
        slots,
        rank -> new Slot(rank, inputs.stream().map(input -> input.partitionsOf(rank)).toList()));
  }

  private static List<Dependency<?>> shufflesBehind(List<RDD<?>> inputs) {
    Set<Dependency<?>> shuffles = new LinkedHashSet<>();
    Set<RDD<?>> seen = new HashSet<>(inputs);
    Deque<RDD<?>> open = new ArrayDeque<>(inputs);
    while (!open.isEmpty()) {
      for (Dependency<?> dependency : Scala.list(open.pop().dependencies())) {
        if (!(dependency instanceof NarrowDependency)) {
          shuffles.add(dependency);
        } else if (seen.add(dependency.rdd())) {
          open.add(dependency.rdd());
        }
      }
    }
    return List.copyOf(shuffles);
  }

  @Override
  public Partition[] getPartitions() {
    return slots;
  }

  @Override
  public scala.collection.Iterator<Slot> compute(Partition partition, TaskContext task) {
    return Scala.iterator(List.of((Slot) partition).iterator());
  }
}
