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
import io.sparktensor.internal.load.LoadOptions;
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
public final class DeviceData implements TorchData {
  private final WorkerShard shard;
  private final AutoCloseable spool;
  private final LoadOptions options;
  private final TaskEnvironment host;
  private final RetainedMemory staging;
  private final Placement placement;
  private final StatsCounter meter;
  private final boolean showsProgress;
  private @Nullable TorchBatches current;
  private boolean closed;

  /** Takes over the spool, if the rows are in one. */
  public DeviceData(
      WorkerShard shard,
      AutoCloseable spool,
      LoadOptions options,
      TaskEnvironment host,
      Placement placement,
      StatsCounter meter,
      boolean showsProgress) {
    this.shard = shard;
    this.spool = spool;
    this.options = options;
    this.host = host;
    this.staging = new RetainedMemory(placement.staging());
    this.placement = placement.stagingIn(staging);
    this.meter = meter;
    this.showsProgress = showsProgress;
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
    StatsCounter pass = meter.child();
    HostBatches batches =
        new HostBatches(
            host,
            options,
            shard.columns(),
            placement,
            pass,
            workspace -> shard.epoch(epoch, pass).closing(atEnd));
    return DeviceBatches.open(
        batches,
        placement,
        showsProgress
            ? new ProgressBar(
                System.err, "epoch " + epoch, step -> (double) step / Math.max(1, shard.steps()))
            : null,
        resumable);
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
    return meter.snapshot();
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
          Stream.<AutoCloseable>of(current, spool, staging).filter(Objects::nonNull).toList());
    }
  }
}
