package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.dataset.Spool;
import io.sparktensor.internal.load.Meter;
import io.sparktensor.internal.load.Shard;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.DeviceData;

/** One worker's rows of a load, spooled, with the steps that it has agreed on. */
public record Spooled(Load load, Spool spool, Shard shard, Meter meter) {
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
