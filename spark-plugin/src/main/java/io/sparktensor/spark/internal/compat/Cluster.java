package io.sparktensor.spark.internal.compat;

import java.nio.file.Path;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.rdd.RDD;

/** What the loaders need of Spark's scheduler and disks, for which it has no public calls. */
public final class Cluster {
  private Cluster() {}

  /** Returns how many tasks can run at once, given the cores and GPUs that each needs. */
  public static int slots(SparkContext spark) {
    return spark.maxNumConcurrentTasks(spark.resourceProfileManager().defaultResourceProfile());
  }

  /** Returns an unused path in this JVM's Spark local directories, which Spark clears at exit. */
  public static Path newLocalFile() {
    return SparkEnv.get().blockManager().diskBlockManager().createTempLocalBlock()._2().toPath();
  }

  /** Deletes the files of a shuffled RDD now, and not at some garbage collection on the driver. */
  public static void deleteShuffle(RDD<?> shuffled) {
    if (!shuffled.context().isStopped()
        && shuffled.dependencies().head() instanceof ShuffleDependency<?, ?, ?> shuffle) {
      shuffled.context().shuffleDriverComponents().removeShuffle(shuffle.shuffleId(), false);
    }
  }
}
