package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.WorkerShard;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.DeviceData;
import java.io.Serial;
import java.io.Serializable;
import java.util.function.Supplier;

/**
 * One run of a loader, planned on the driver and sent to the executors. A subclass says where the
 * rows come from. Everything after its {@link WorkerShard} is the same for all.
 */
public abstract class LoaderSpec implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  final LoadOptions options;
  final TaskEnvironments environments;
  final JobStats stats;

  LoaderSpec(LoadOptions options, TaskEnvironments environments, JobStats stats) {
    this.options = options;
    this.environments = environments;
    this.stats = stats;
  }

  /** Returns all rows, on the driver. */
  public abstract WorkerShard driverShard();

  /** Returns one worker's rows, in its task. All workers must call it, in the same order. */
  public abstract WorkerShard workerShard(Worker worker);

  /** Starts one epoch on the driver, which frees everything when it ends. */
  public TorchBatches driverEpoch(int epoch) {
    Checks.atLeast("The epoch", epoch, 0);
    return openOnDriver().onlyEpoch(epoch, true);
  }

  public DeviceData openOnDriver() {
    return open(this::driverShard);
  }

  /** Finds the device before it asks for the shard, so that an absent GPU is refused at once. */
  public DeviceData open(Supplier<WorkerShard> shard) {
    return new DeviceData(environment(), placement(), shard.get());
  }

  /** Starts torch, and returns the device of this task or of the driver. */
  public Placement placement() {
    return Placement.of(DeviceChoice.parse(options.device), Tasks.assignedGpu());
  }

  public TaskEnvironment environment() {
    return environments.current();
  }

  public LoadOptions options() {
    return options;
  }

  public JobStats stats() {
    return stats;
  }
}
