package io.sparktensor.spark.internal.compat;

import java.io.Serializable;
import java.nio.file.Path;
import org.apache.spark.HashPartitioner;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.storage.StorageLevel;
import scala.Tuple2;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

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

  /** Returns the name by which Spark knows this JVM's machine. */
  public static String host() {
    return SparkEnv.get().blockManager().blockManagerId().host();
  }

  /** Sends each array to the partition that its key names. */
  @SuppressWarnings("unchecked")
  public static JavaPairRDD<Integer, byte[]> shuffle(
      JavaRDD<Tuple2<Integer, byte[]>> keyed, int partitions) {
    // With these exact tags Spark frames the arrays by Kryo, whatever serializer is configured.
    ClassTag<Integer> ints = (ClassTag<Integer>) (ClassTag<?>) ClassTag$.MODULE$.Int();
    return JavaPairRDD.fromRDD(keyed.rdd(), ints, ClassTag$.MODULE$.<byte[]>apply(byte[].class))
        .partitionBy(new HashPartitioner(partitions));
  }

  /**
   * Keeps arrays on the executors' disks once they are computed. Only with this tag on the RDD
   * itself does Spark frame them by Kryo. Java's serializer would hold the last hundred on the
   * heap.
   */
  public static RDD<byte[]> store(JavaRDD<byte[]> arrays) {
    return arrays
        .rdd()
        .mapPartitionsWithIndex(
            new Same<byte[]>(), false, ClassTag$.MODULE$.<byte[]>apply(byte[].class))
        .persist(StorageLevel.DISK_ONLY());
  }

  /**
   * Tells Spark that what follows depends on the order of the rows. If they come in another after a
   * lost executor, it then runs the whole stage again, or fails the job.
   */
  public static <T> JavaRDD<T> orderSensitive(JavaRDD<T> rows) {
    return JavaRDD.fromRDD(
        rows.rdd().mapPartitionsWithIndex(new Same<T>(), false, true, rows.classTag()),
        rows.classTag());
  }

  private record Same<T>()
      implements scala.Function2<
              Object, scala.collection.Iterator<T>, scala.collection.Iterator<T>>,
          Serializable {
    @Override
    public scala.collection.Iterator<T> apply(Object partition, scala.collection.Iterator<T> rows) {
      return rows;
    }
  }

  /** Deletes the files of a shuffled RDD now, and not at some garbage collection on the driver. */
  public static void deleteShuffle(RDD<?> shuffled) {
    if (!shuffled.context().isStopped()
        && shuffled.dependencies().head() instanceof ShuffleDependency<?, ?, ?> shuffle) {
      shuffled.context().shuffleDriverComponents().removeShuffle(shuffle.shuffleId(), false);
    }
  }
}
