package io.sparktensor.spark.internal.train;

import io.sparktensor.spark.internal.compat.Scala;
import java.io.Serial;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashSet;
import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.apache.spark.Dependency;
import org.apache.spark.NarrowDependency;
import org.apache.spark.Partition;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import scala.collection.JavaConverters;
import scala.reflect.ClassTag$;

/**
 * An RDD with one partition for each worker, whose task may read chosen partitions of other RDDs.
 * It depends on the shuffles behind those RDDs and not on the RDDs themselves. Spark therefore runs
 * what they need first, and barrier mode, which refuses a union or a coalesce in its stage, sees
 * none.
 */
@SuppressWarnings("deprecation") // Scala 2.12 has no scala.jdk.
final class WorkerSlots extends RDD<WorkerSlots.Slot> {
  @Serial private static final long serialVersionUID = 1;

  private final List<RDD<?>> inputs;
  private final transient Partition[] assignments;

  /** One worker's view of the inputs. */
  record Slot(int rank, List<RDD<?>> inputs, List<List<Partition>> partitions, TaskContext task) {
    /** Reads one of the partitions of an input that this worker was assigned. */
    @SuppressWarnings("unchecked")
    <T> Iterator<T> read(int input, Partition partition) {
      return JavaConverters.asJavaIterator(((RDD<T>) inputs.get(input)).iterator(partition, task));
    }
  }

  /** Says whether a worker may read a partition of an input. */
  interface Assigner {
    boolean assigns(int input, int partition, int rank);
  }

  private record Assignment(int index, List<List<Partition>> partitions) implements Partition {}

  WorkerSlots(SparkContext spark, List<RDD<?>> inputs, int workers, Assigner assigner) {
    super(spark, Scala.seq(shufflesBehind(inputs)), ClassTag$.MODULE$.apply(Slot.class));
    this.inputs = inputs;
    this.assignments = new Partition[workers];
    Arrays.setAll(assignments, rank -> assign(inputs, assigner, rank));
  }

  private static Assignment assign(List<RDD<?>> inputs, Assigner assigner, int rank) {
    List<List<Partition>> partitions = new ArrayList<>();
    for (RDD<?> rdd : inputs) {
      int input = partitions.size();
      partitions.add(
          Arrays.stream(rdd.partitions())
              .filter(each -> assigner.assigns(input, each.index(), rank))
              .toList());
    }
    return new Assignment(rank, partitions);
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
    return assignments;
  }

  @Override
  public scala.collection.Iterator<Slot> compute(Partition partition, TaskContext task) {
    return Scala.seq(
            List.of(
                new Slot(partition.index(), inputs, ((Assignment) partition).partitions(), task)))
        .iterator();
  }
}
