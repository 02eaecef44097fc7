package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.internal.block.Permutation;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.Scala;
import java.io.Serial;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.execution.FileSourceScanExec;
import org.apache.spark.sql.execution.FilterExec;
import org.apache.spark.sql.execution.ProjectExec;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.datasources.FilePartition;
import org.apache.spark.sql.execution.datasources.PartitionedFile;
import scala.reflect.ClassTag$;

/**
 * A scan whose files are assigned to its partitions in a random order. Spark packs small files into
 * a few partitions, so shuffling those would leave neighbouring files together.
 */
public final class ShuffledFiles extends RDD<RowReader> {
  @Serial private static final long serialVersionUID = 1;

  private final RDD<RowReader> scan;
  private final long seed;

  private ShuffledFiles(RDD<RowReader> scan, long seed) {
    super(scan, ClassTag$.MODULE$.apply(RowReader.class));
    this.scan = scan;
    this.seed = seed;
  }

  /** The query must have {@link QueryRows#hasIndependentFiles}. */
  public static JavaRDD<RowReader> of(JavaRDD<RowReader> scan, long seed) {
    return new ShuffledFiles(scan.rdd(), seed).toJavaRDD();
  }

  /**
   * Returns whether a plan gives the same rows wherever its files lie among the partitions. A
   * sample, a random column or a cached table would not.
   */
  static boolean allowsAnyOrder(SparkPlan plan) {
    if (plan instanceof ProjectExec || plan instanceof FilterExec) {
      return Scala.list(plan.expressions()).stream().allMatch(Expression::deterministic)
          && allowsAnyOrder(plan.children().head());
    }
    return plan instanceof FileSourceScanExec;
  }

  @Override
  public Partition[] getPartitions() {
    List<FilePartition> own =
        Arrays.stream(scan.partitions()).map(FilePartition.class::cast).toList();
    List<PartitionedFile> files =
        own.stream().flatMap(partition -> Arrays.stream(partition.files())).toList();
    long[] order = LongStream.range(0, files.size()).toArray();
    new Permutation(order.length, seed).apply(order, order.length);
    Partition[] shuffled = new Partition[own.size()];
    int start = 0;
    for (int i = 0; i < shuffled.length; i++) {
      int end = start + own.get(i).files().length;
      shuffled[i] =
          new FilePartition(
              i,
              Arrays.stream(order, start, end)
                  .mapToObj(file -> files.get((int) file))
                  .toArray(PartitionedFile[]::new));
      start = end;
    }
    return shuffled;
  }

  @Override
  public scala.collection.Iterator<RowReader> compute(Partition partition, TaskContext task) {
    return scan.iterator(partition, task);
  }
}
