package io.sparktensor.torch.internal;

import ai.djl.Device;
import ai.djl.ndarray.NDManager;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.batch.Source;
import io.sparktensor.internal.load.HostBatch;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.SourceIterator;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The last stage of a loader: moves staged batches to a device, and hands them to the user. */
public final class DeviceBatches extends SourceIterator<TorchBatch> implements TorchBatches {
  private final Delivery delivery;

  /** Takes over {@code host}. */
  public static TorchBatches open(HostBatches host, Placement placement) {
    try {
      return new DeviceBatches(new Delivery(host, placement));
    } catch (RuntimeException | Error e) {
      host.close();
      throw e;
    }
  }

  private DeviceBatches(Delivery delivery) {
    super(delivery, delivery::stop);
    this.delivery = delivery;
  }

  @Override
  public Device device() {
    return delivery.placement.device();
  }

  @Override
  public void close() {
    Failures.closeAll(List.<AutoCloseable>of(super::close, delivery::closeBatches));
  }

  /** Frees the loader's memory once it has stopped and the user has closed the last batch. */
  private static final class Delivery implements Source<TorchBatch> {
    /** So many batches may be open at once whatever their size. */
    private static final int ALWAYS_OPEN = 3;

    private final HostBatches host;
    private final Placement placement;
    private final NDManager manager;
    private final Source<DeviceBatch> batches;
    private final Set<DeviceBatch> open = new HashSet<>();
    private long openBytes;
    private boolean stopped;

    Delivery(HostBatches host, Placement placement) {
      this.host = host;
      this.placement = placement;
      this.manager = placement.newManager();
      Function<HostBatch, DeviceBatch> move =
          batch -> new DeviceBatch(batch, placement, manager, this::closed);
      this.batches =
          placement.copies() ? host.ahead("transfer", move) : () -> moveNow(host.next(), move);
    }

    private synchronized @Nullable DeviceBatch moveNow(
        @Nullable HostBatch batch, Function<HostBatch, DeviceBatch> move) {
      return batch == null || stopped ? null : move.apply(batch);
    }

    @Override
    public @Nullable TorchBatch next() {
      DeviceBatch batch = batches.next();
      synchronized (this) {
        if (stopped) {
          throw new CancellationException("The loader is closed.");
        }
        if (batch != null) {
          if (open.size() >= ALWAYS_OPEN && openBytes > 2 * host.maxQueuedBytes()) {
            throw new TensorException(
                "%d batches with %d bytes are still open. Close each batch after use, as forEach does; to hold more, raise spark.tensor.maxTaskMemory."
                    .formatted(open.size(), openBytes));
          }
          open.add(batch);
          openBytes += batch.bytes();
        }
      }
      return batch;
    }

    void stop() {
      try {
        host.stop();
      } finally {
        synchronized (this) {
          stopped = true;
          freeIfUnused();
        }
      }
    }

    synchronized void closeBatches() {
      Failures.closeAll(List.copyOf(open));
    }

    private synchronized void closed(DeviceBatch batch) {
      if (open.remove(batch)) {
        openBytes -= batch.bytes();
        freeIfUnused();
      }
    }

    private void freeIfUnused() {
      if (stopped && open.isEmpty()) {
        Failures.closeAll(List.of(manager, host));
      }
    }
  }
}
