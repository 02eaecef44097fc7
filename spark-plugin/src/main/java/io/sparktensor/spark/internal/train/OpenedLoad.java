package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.Seat;
import io.sparktensor.internal.load.Share;
import io.sparktensor.internal.snapshot.Shareable;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.session.Hosts;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.DeviceData;
import java.io.Serializable;
import org.apache.spark.sql.SparkSession;

/** One loader of a snapshot in one job, as it travels to executors. */
public record OpenedLoad(
    Shareable.Opener data, LoadOptions options, DeviceChoice device, Hosts hosts, JobStats stats)
    implements Serializable {
  /** Refuses on the driver what every worker would. */
  public static OpenedLoad plan(
      SparkSession spark, String name, Shareable data, LoadOptions given, DeviceChoice device) {
    LoadOptions options = Share.spelled(data, given);
    Share.check(data, options);
    JobStats stats = new JobStats(spark.sparkContext(), name, data.kind());
    return new OpenedLoad(data.reference(), options, device, Hosts.of(spark), stats);
  }

  public DeviceData open(Seat seat, boolean showsProgress) {
    return new DeviceData(
        new Share(data.open(), options, seat),
        () -> {},
        options,
        hosts.current(),
        Placement.of(device, Tasks.assignedGpu()),
        stats.newMeter(),
        showsProgress);
  }
}
