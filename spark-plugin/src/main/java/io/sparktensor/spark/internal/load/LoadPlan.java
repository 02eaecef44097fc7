package io.sparktensor.spark.internal.load;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.batch.Batcher;
import io.sparktensor.internal.batch.Chunk;
import io.sparktensor.internal.batch.ColumnType;
import io.sparktensor.internal.batch.Selection;
import io.sparktensor.internal.batch.Source;
import io.sparktensor.internal.batch.Workspace;
import io.sparktensor.internal.load.Collation;
import io.sparktensor.internal.load.Collator;
import io.sparktensor.internal.load.Feed;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.Pace;
import io.sparktensor.spark.internal.Hosts;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.internal.DeviceBatches;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Placement;
import java.io.Serial;
import java.io.Serializable;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** A loader's options, as they travel to executors. A {@code TorchLoader} changes only copies. */
public final class LoadPlan implements Serializable, Cloneable {
  @Serial private static final long serialVersionUID = 1;

  public int batchSize = 256;
  public long maxBatchBytes = 1L << 30;
  public boolean dropLast;
  public Collation collation = Collation.DEFAULT;
  public Pace pace = Pace.DEFAULT;
  public DeviceChoice device = DeviceChoice.AUTO;

  @Override
  public LoadPlan clone() {
    try {
      return (LoadPlan) super.clone();
    } catch (CloneNotSupportedException e) {
      throw new AssertionError(e);
    }
  }

  /**
   * Starts one pass in the current task, or on the driver. It closes a source that is closeable.
   */
  public TorchBatches open(
      Hosts hosts, List<ColumnType> columns, Function<Workspace, Source<? extends Chunk>> chunks) {
    Placement placement = Placement.of(device, Frames.assignedGpu());
    HostBatches batches =
        new HostBatches(
            hosts.current(),
            pace,
            placement,
            workspace -> feed(chunks.apply(workspace)),
            workspace -> new Collator(columns, collation, placement, workspace));
    return DeviceBatches.open(batches, placement);
  }

  private Feed feed(Source<? extends Chunk> chunks) {
    Batcher batcher = new Batcher(chunks::next, batchSize, maxBatchBytes, Batcher.Overflow.REFUSE);
    return new Feed() {
      @Override
      public @Nullable Selection next() {
        Selection rows = batcher.next();
        return rows != null && dropLast && rows.size() < batchSize ? null : rows;
      }

      @Override
      public void close() {
        if (chunks instanceof AutoCloseable resource) {
          Failures.closeAll(List.of(resource));
        }
      }
    };
  }
}
