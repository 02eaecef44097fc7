package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.load.DatasetShard;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.WorkerRank;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.DeviceData;
import java.io.Serializable;
import org.apache.spark.sql.SparkSession;

/** One loader of a snapshot in one job, as it travels to executors. */
public record DatasetLoaderSpec(
    ShardableDataset.Opener data,
    LoadOptions options,
    DeviceChoice device,
    TaskEnvironments hosts,
    JobStats stats)
    implements Serializable {
  /** Refuses on the driver what every worker would. */
  public static DatasetLoaderSpec plan(
      SparkSession spark,
      String name,
      ShardableDataset data,
      LoadOptions given,
      DeviceChoice device) {
    LoadOptions options = DatasetShard.spelled(data, given);
    DatasetShard.check(data, options);
    JobStats stats = new JobStats(spark.sparkContext(), name, data.kind());
    return new DatasetLoaderSpec(
        data.reference(), options, device, TaskEnvironments.of(spark), stats);
  }

  public DeviceData open(WorkerRank seat, boolean showsProgress) {
    return new DeviceData(
        new DatasetShard(data.open(), options, seat),
        () -> {},
        options,
        hosts.current(),
        Placement.of(device, Tasks.assignedGpu()),
        stats.newMeter(),
        showsProgress);
  }
}
