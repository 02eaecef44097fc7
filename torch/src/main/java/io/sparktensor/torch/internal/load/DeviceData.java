package io.sparktensor.torch.internal.load;

import ai.djl.Device;
import ai.djl.training.dataset.Dataset;
import io.sparktensor.Internals;
import io.sparktensor.LoaderState;
import io.sparktensor.LoaderStats;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.ProgressBar;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.load.WorkerShard;
import io.sparktensor.internal.memory.RetainedMemory;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.internal.Placement;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** One worker's epochs, on one device. */
public class DeviceData implements TorchData {
  private final WorkerShard shard;

  private final TaskEnvironment environment;
  private final RetainedMemory staging;
  private final Placement placement;

  private @Nullable TorchBatches current;
  private boolean closed;

  /** Takes over the shard, and closes it in the end. */
  public DeviceData(TaskEnvironment environment, Placement placement, WorkerShard shard) {
    this.shard = shard;
    this.environment = environment;
    this.staging = new RetainedMemory(placement.staging());
    this.placement = placement.stagingIn(staging);
  }

  @Override
  public synchronized TorchBatches epoch(int epoch) {
    if (closed) {
      throw new TensorException(
          "This data is closed, and any spool deleted. Use it inside its worker function or its try block.");
    }
    if (current != null) {
      current.close();
    }
    current = start(epoch, () -> {}, true);
    return current;
  }

  /** Starts the one epoch that is wanted, which deletes the spool when it ends. */
  public TorchBatches onlyEpoch(int epoch, boolean resumable) {
    return start(epoch, this, resumable);
  }

  private TorchBatches start(int epoch, AutoCloseable atEnd, boolean resumable) {
    StatsCounter counter = shard.counter.child();
    HostBatches batches =
        new HostBatches(
            environment,
            shard.options,
            shard.columns(epoch),
            placement,
            counter,
            unused -> shard.epoch(epoch, counter));
    ProgressBar bar =
        shard.options.progress
            ? new ProgressBar(epoch, step -> (double) step / Math.max(1, shard.steps()))
            : null;
    return DeviceBatches.open(batches.closing(atEnd), placement, bar, resumable);
  }

  @Override
  public int firstEpoch() {
    return shard.firstEpoch();
  }

  @Override
  public long steps() {
    return shard.steps();
  }

  @Override
  public long rows() {
    return shard.rows();
  }

  @Override
  public Device device() {
    return placement.device();
  }

  @Override
  public synchronized LoaderState state() {
    return current == null ? Internals.state(shard.start()) : current.state();
  }

  @Override
  public LoaderStats stats() {
    return shard.counter.toStats();
  }

  @Override
  public Dataset asDataset(List<String> inputs, List<String> labels) {
    return new EpochDataset(this, inputs, labels);
  }

  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      // The epoch first: its threads are reading the spool.
      Failures.closeAll(
          Stream.<AutoCloseable>of(current, shard, staging).filter(Objects::nonNull).toList());
    }
  }
}
