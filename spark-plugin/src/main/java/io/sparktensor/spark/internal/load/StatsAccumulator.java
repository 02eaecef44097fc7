package io.sparktensor.spark.internal.load;

import io.sparktensor.LoaderStats;
import io.sparktensor.internal.load.Meter;
import java.io.Serial;
import org.apache.spark.SparkContext;
import org.apache.spark.util.AccumulatorV2;

/** Sums the meters of a job's tasks. Spark's UI shows its value on the stage's page. */
public final class StatsAccumulator extends AccumulatorV2<Meter, LoaderStats> {
  @Serial private static final long serialVersionUID = 1;

  private Meter meter = new Meter(null);

  static StatsAccumulator register(SparkContext spark, String name) {
    StatsAccumulator stats = new StatsAccumulator();
    spark.register(stats, "spark-tensor " + name);
    return stats;
  }

  Meter meter() {
    return meter;
  }

  @Override
  public boolean isZero() {
    return meter.isZero();
  }

  @Override
  public StatsAccumulator copy() {
    StatsAccumulator copy = new StatsAccumulator();
    copy.add(meter);
    return copy;
  }

  @Override
  public void reset() {
    meter = new Meter(null);
  }

  @Override
  public void add(Meter other) {
    meter.merge(other);
  }

  @Override
  public void merge(AccumulatorV2<Meter, LoaderStats> other) {
    add(((StatsAccumulator) other).meter);
  }

  @Override
  public LoaderStats value() {
    return meter.snapshot();
  }
}
