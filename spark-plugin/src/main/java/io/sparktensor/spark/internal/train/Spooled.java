package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.load.SpoolShard;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.DeviceData;

/** One worker's rows of a load, spooled, with the steps that it has agreed on. */
public record Spooled(LoaderSpec load, Spool spool, SpoolShard shard, StatsCounter meter) {
  /** Hands the spool over to data that gives DJL batches. */
  DeviceData on(Placement placement) {
    return new DeviceData(
        shard,
        spool,
        load.options(),
        load.hosts().current(),
        placement,
        meter,
        load.showsProgress());
  }
}
