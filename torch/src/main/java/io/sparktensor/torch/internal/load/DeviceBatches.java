package io.sparktensor.torch.internal.load;

import ai.djl.Device;
import ai.djl.ndarray.NDManager;
import io.sparktensor.Internals;
import io.sparktensor.LoaderState;
import io.sparktensor.LoaderStats;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.load.ClosingIterator;
import io.sparktensor.internal.load.HostBatch;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.HostGroup;
import io.sparktensor.internal.load.ProgressBar;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.internal.Placement;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CancellationException;
import org.jspecify.annotations.Nullable;

/** The last stage of a loader: moves staged batches to a device, and hands them to the user. */
public final class DeviceBatches extends ClosingIterator<TorchBatch> implements TorchBatches {
  private final Delivery delivery;
  private final boolean resumable;
  private volatile ResumeState state;

  /** Starts handing out the batches of {@code host}, and closes that in the end. */
  public static TorchBatches open(
      HostBatches host, Placement placement, @Nullable ProgressBar bar, boolean resumable) {
    try {
      return new DeviceBatches(new Delivery(host, placement, bar), resumable);
    } catch (RuntimeException | Error e) {
      host.close();
      throw e;
    }
  }

  private DeviceBatches(Delivery delivery, boolean resumable) {
    super(delivery, delivery::stop);
    this.delivery = delivery;
    this.resumable = resumable;
    this.state = delivery.host.start();
  }

  @Override
  protected void handingOut(TorchBatch batch) {
    delivery.handOut((DeviceBatch) batch);
    state = ((DeviceBatch) batch).host().state();
    if (delivery.bar != null) {
      delivery.bar.advance(state.step(), batch.rows());
    }
  }

  @Override
  public LoaderState state() {
    if (!resumable) {
      throw new TensorException(
          "A partition's batches have no state to resume from. Use mapWorkers, or iterate on the driver.");
    }
    return Internals.state(state);
  }

  @Override
  public LoaderStats stats() {
    return delivery.host.counter().toStats();
  }

  @Override
  public Device device() {
    return delivery.placement.device();
  }

  @Override
  public void close() {
    // The second stop waits, in case another thread is in the middle of the first.
    Failures.closeAll(List.<AutoCloseable>of(super::close, delivery::stop, delivery::closeBatches));
  }

  /** Frees the loader's memory once it has stopped and the user has closed the last batch. */
  private static final class Delivery implements PullIterator<TorchBatch> {
    /** This many batches may be open at once, whatever their size. */
    private static final int ALWAYS_OPEN = 3;

    private final HostBatches host;
    private final Placement placement;
    private final NDManager manager;
    private final PullIterator<PullIterator<DeviceBatch>> groups;
    private final Set<DeviceBatch> open = new HashSet<>();
    private final @Nullable ProgressBar bar;
    private PullIterator<DeviceBatch> group = () -> null;
    private long openBytes;
    private long delivered;
    private boolean complete;
    private boolean stopped;

    Delivery(HostBatches host, Placement placement, @Nullable ProgressBar bar) {
      this.bar = bar;
      this.host = host;
      this.placement = placement;
      this.manager = placement.newManager();
      this.groups = placement.copies() ? host.transferred(this::copied) : () -> viewed(host.next());
    }

    /** Copies a group to the device at once, and frees its staging memory. */
    private PullIterator<DeviceBatch> copied(HostGroup staged) {
      Deque<DeviceBatch> batches = new ArrayDeque<>();
      try (BatchArena arena = staged.arena();
          GroupUpload upload = new GroupUpload(arena, placement, manager)) {
        for (HostBatch batch : staged.batches()) {
          batches.add(new DeviceBatch(batch, upload::cut, false, manager, this::closed));
        }
      }
      return () -> staged.orFailure(batches.poll());
    }

    private @Nullable PullIterator<DeviceBatch> viewed(@Nullable HostGroup staged) {
      if (staged == null) {
        return null;
      }
      Iterator<HostBatch> batches = staged.batches().iterator();
      return () -> staged.orFailure(batches.hasNext() ? view(batches.next()) : null);
    }

    private synchronized DeviceBatch view(HostBatch batch) {
      refuseIfStopped();
      return new DeviceBatch(batch, placement::upload, true, manager, this::closed);
    }

    private @Nullable DeviceBatch take() {
      DeviceBatch batch = group.next();
      while (batch == null) {
        PullIterator<DeviceBatch> next = groups.next();
        if (next == null) {
          return null;
        }
        group = next;
        batch = group.next();
      }
      return batch;
    }

    @Override
    public @Nullable TorchBatch next() {
      long asked = System.nanoTime();
      DeviceBatch batch = take();
      long now = System.nanoTime();
      host.counter().consumer(delivered == 0 ? 0 : asked - delivered, now - asked);
      delivered = now;
      synchronized (this) {
        complete = batch == null;
        if (batch != null && open.size() >= ALWAYS_OPEN && openBytes > 2 * host.maxQueuedBytes()) {
          throw new TensorException(
              "%d batches with %d bytes are still open. Close each batch after use, as forEach does; to hold more, raise spark.tensor.maxTaskMemory."
                  .formatted(open.size(), openBytes));
        }
        refuseIfStopped();
      }
      return batch;
    }

    /** Notes that the user has a batch. Before that, stopping the loader frees it. */
    synchronized void handOut(DeviceBatch batch) {
      refuseIfStopped();
      open.add(batch);
      openBytes += batch.host().bytes();
    }

    private void refuseIfStopped() {
      if (stopped) {
        throw new CancellationException("The loader is closed.");
      }
    }

    void stop() {
      try {
        host.stop();
      } finally {
        synchronized (this) {
          if (bar != null && !stopped) {
            bar.finish(complete);
          }
          stopped = true;
          host.keepOnly(open.stream().map(DeviceBatch::host).toList());
          freeIfUnused();
        }
      }
    }

    synchronized void closeBatches() {
      Failures.closeAll(List.copyOf(open));
    }

    private synchronized void closed(DeviceBatch batch) {
      if (open.remove(batch)) {
        openBytes -= batch.host().bytes();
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
