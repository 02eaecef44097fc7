package io.sparktensor.spark;

import io.sparktensor.Snapshot;
import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.source.snapshot.HadoopFolder;
import io.sparktensor.spark.internal.source.snapshot.SnapshotJob;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

/** Writes DataFrames as snapshots, which train with no Spark, and opens them through Hadoop. */
public final class Snapshots {
  static {
    RightJar.require();
  }

  private Snapshots() {}

  /**
   * Writes the rows of {@code data} to the folder {@code path} in their order, and opens the
   * result. {@code mode} says what to do if a snapshot is there. The snapshot appears whole or not
   * at all.
   */
  public static Snapshot write(Dataset<?> data, String path, SaveMode mode) {
    return written(data, path, mode, null);
  }

  /**
   * Writes a snapshot after shuffling all rows by {@code shuffleSeed}. A loader then needs only one
   * window of blocks for its first batch, which suits large data in remote storage.
   */
  public static Snapshot write(Dataset<?> data, String path, SaveMode mode, long shuffleSeed) {
    return written(data, path, mode, shuffleSeed);
  }

  /**
   * Opens the snapshot, table or glob of Parquet files at {@code path} in place, on any file system
   * that the session has. An {@code http:} or {@code https:} URL names one Parquet file.
   */
  public static Snapshot open(SparkSession spark, String path) {
    return HadoopFolder.open(path, spark.sessionState().newHadoopConf(), null);
  }

  /** Opens Parquet files as one table, in the order of their names. */
  public static Snapshot open(SparkSession spark, List<String> files) {
    return HadoopFolder.open(files, spark.sessionState().newHadoopConf());
  }

  /** Opens a Delta table as it was at a version. */
  public static Snapshot open(SparkSession spark, String path, long version) {
    return HadoopFolder.open(path, spark.sessionState().newHadoopConf(), version);
  }

  private static Snapshot written(
      Dataset<?> data, String path, SaveMode mode, @Nullable Long shuffleSeed) {
    SparkSession spark = data.sparkSession();
    SnapshotJob.run(
        data.toDF(), path, spark.sessionState().newHadoopConf(), mode, shuffleSeed, null);
    return open(spark, path);
  }
}
