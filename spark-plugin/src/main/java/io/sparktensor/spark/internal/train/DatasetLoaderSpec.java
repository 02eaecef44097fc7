package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.load.DatasetShard;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.WorkerRank;
import io.sparktensor.internal.load.WorkerShard;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import java.io.Serial;
import org.apache.spark.sql.SparkSession;

/** A run over a snapshot, a table or a recipe, which each worker opens and shards by itself. */
public final class DatasetLoaderSpec extends LoaderSpec {
  @Serial private static final long serialVersionUID = 1;

  private final ShardableDataset.Opener dataset;

  /** Refuses on the driver the options that every worker would refuse. */
  public DatasetLoaderSpec(
      SparkSession spark, String name, ShardableDataset dataset, LoadOptions options) {
    super(
        DatasetShard.checked(dataset, options),
        TaskEnvironments.of(spark),
        new JobStats(spark.sparkContext(), name, dataset.kind()));
    this.dataset = dataset.reference();
  }

  @Override
  public WorkerShard driverShard() {
    return new DatasetShard(dataset.open(), options, WorkerRank.ALONE, stats.newCounter());
  }

  @Override
  public WorkerShard workerShard(Worker worker) {
    WorkerRank rank = WorkerRank.among(worker.allGather().apply(Cluster.host()), worker.rank());
    return new DatasetShard(dataset.open(), options, rank, stats.newCounter());
  }
}
