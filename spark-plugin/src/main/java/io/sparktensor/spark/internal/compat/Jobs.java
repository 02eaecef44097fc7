package io.sparktensor.spark.internal.compat;

import java.util.UUID;
import java.util.function.Supplier;
import org.apache.spark.SparkContext;

/** Cancels jobs, which Spark lets run on when the thread that waits for them is interrupted. */
public final class Jobs {
  private Jobs() {}

  /** Cancels the jobs that {@code work} has started if it fails, as by a notebook's stop button. */
  public static <T> T cancellable(SparkContext spark, Supplier<T> work) {
    String tag = "spark-tensor-" + UUID.randomUUID();
    spark.addJobTag(tag);
    try {
      return work.get();
    } catch (Throwable failure) {
      if (!spark.isStopped()) {
        spark.cancelJobsWithTag(tag);
      }
      throw failure;
    } finally {
      spark.removeJobTag(tag);
    }
  }
}
