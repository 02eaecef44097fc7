package io.sparktensor.spark.internal.train;

import io.sparktensor.LoaderStats;
import io.sparktensor.internal.load.StatsCounter;
import java.io.Serial;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkContext;
import org.apache.spark.util.CollectionAccumulator;
import org.apache.spark.util.LongAccumulator;

/**
 * A job's counts as named accumulators, which Spark's UI shows while tasks run. They are Spark's
 * own classes, because heartbeats are read by a class loader that may not see a notebook's jars.
 */
public final class JobStats implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private final List<LongAccumulator> counts = new ArrayList<>();
  private final String route;
  private final CollectionAccumulator<String> verdicts;

  JobStats(SparkContext spark, String name, String route) {
    this.route = route;
    String prefix = "spark-tensor " + name + ": ";
    StatsCounter.names().forEach(count -> counts.add(spark.longAccumulator(prefix + count)));
    verdicts = spark.collectionAccumulator(prefix + "verdict");
  }

  /** Returns a counter that also adds to the job's accumulators. */
  public StatsCounter newCounter() {
    return new StatsCounter(this::add, route);
  }

  private synchronized void add(int slot, long amount) {
    counts.get(slot).add(amount);
  }

  /** Shows a task's {@link LoaderStats#verdict} in Spark's UI. Call it at the task's end. */
  public void addVerdict(LoaderStats task) {
    verdicts.add(task.verdict());
  }

  public synchronized LoaderStats total() {
    StatsCounter total = new StatsCounter(null, route);
    for (int slot = 0; slot < counts.size(); slot++) {
      total.add(slot, counts.get(slot).sum());
    }
    return total.toStats();
  }
}
