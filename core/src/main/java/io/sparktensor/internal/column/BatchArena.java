package io.sparktensor.internal.column;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.jspecify.annotations.Nullable;

/**
 * Owns the memory of one batch, or of a group of batches: pooled buffers, the lease that guards
 * them, and the Arrow vectors over them.
 */
public final class BatchArena implements AutoCloseable {
  /** For batches that users build: plain heap memory, one thread, and no end. */
  public static final BatchArena HEAP = new BatchArena(null);

  private static final long SMALL_SLAB = 1 << 20;

  private final @Nullable TaskResources resources;
  private final Lease lease;
  private final IdentityHashMap<ByteBuffer, Slab> slabs = new IdentityHashMap<>();
  private final Map<DType, Slab> filling = new EnumMap<>(DType.class);
  private final AtomicInteger openBatches = new AtomicInteger();
  private int batchesLeft = 1;
  private long groupBytes;
  private long maxBatchBytes = Long.MAX_VALUE;
  private boolean borrows;
  private boolean viewsRows;
  private final List<AutoCloseable> vectors = new ArrayList<>();

  BatchArena(@Nullable TaskResources resources) {
    this.resources = resources;
    this.lease = resources == null ? Lease.FOREVER : new Lease();
  }

  public Lease lease() {
    return lease;
  }

  /** Allocates a tensor, whose contents are arbitrary. */
  public TensorView allocate(DType dtype, int... shape) {
    if (resources == null) {
      return TensorView.allocate(dtype, shape);
    }
    int bytes = Shapes.size(dtype, shape) * dtype.bytes();
    synchronized (slabs) {
      Slab slab = filling.get(dtype);
      if (slab == null || !slab.hasRoom(bytes)) {
        long doubled = slab == null ? 0 : Math.min(2L * slab.buffer.bytes().capacity(), SMALL_SLAB);
        long shared = Math.min(Math.max(Slab.aligned(bytes) * batchesLeft, doubled), groupBytes);
        slab = new Slab(resources.pool().acquire((int) Math.max(bytes, shared)), dtype);
        slabs.put(slab.buffer.bytes(), slab);
        if (shared > 0) {
          filling.put(dtype, slab);
        }
      }
      return slab.append(shape, lease);
    }
  }

  /** Sets the limit of {@link #checkBatchBytes}, which otherwise refuses nothing. */
  public void limitBatches(long bytes) {
    maxBatchBytes = bytes;
  }

  /** Refuses a column that collating would make too large, before its memory is taken. */
  public void checkBatchBytes(String column, DType dtype, int rows, int... rowShape) {
    double bytes = (double) rows * dtype.bytes();
    for (int length : rowShape) {
      bytes *= length;
    }
    checkBatchBytes(column, rows, (long) bytes);
  }

  void checkBatchBytes(String column, int rows, long bytes) {
    if (bytes > maxBatchBytes) {
      throw new TensorException(
          "Column \"%s\": A batch of %d rows takes %d bytes, over the limit of %d. Lower batchSize, or raise maxBatchBytes."
              .formatted(column, rows, bytes, maxBatchBytes));
    }
  }

  /** Says how many batches of a group are still to come, so that their tensors share buffers. */
  public void expect(int batches, long bytes) {
    batchesLeft = batches;
    groupBytes = bytes;
  }

  /** Lets a column be a view of its block's pooled buffer. No row may then be gathered twice. */
  public void allowBorrowing() {
    borrows = true;
  }

  /** Lets a column be a view of any chunk. The rows must be held until {@link #seal}. */
  public void allowViews() {
    borrows = true;
    viewsRows = true;
  }

  boolean viewsRows() {
    return viewsRows;
  }

  /** Returns the buffers that its tensors lie in, for whoever reads them after it has closed. */
  public List<BufferPool.Buffer> buffers() {
    synchronized (slabs) {
      return slabs.values().stream().map(slab -> slab.buffer).toList();
    }
  }

  /** Returns a view of a pooled buffer and retains that, or null if borrowing is not allowed. */
  @Nullable TensorView borrow(BufferPool.Buffer buffer, DType dtype, int start, int[] shape) {
    if (!borrows) {
      return null;
    }
    synchronized (slabs) {
      Slab slab = slabs.get(buffer.bytes());
      if (slab == null) {
        buffer.retain();
        slab = new Slab(buffer, dtype);
        slabs.put(buffer.bytes(), slab);
      }
      return slab.use(start, shape, lease);
    }
  }

  /** Counts one more batch. The arena closes when all are released. */
  public void retain() {
    openBatches.incrementAndGet();
  }

  public void release() {
    if (openBatches.decrementAndGet() == 0) {
      close();
    }
  }

  /**
   * Returns the view itself if it lies packed in this arena as {@code dtype}, else a copy that
   * does.
   */
  public TensorView adopt(TensorView view, DType dtype) {
    if (view.dtype() == dtype && view.isPacked() && slabOf(view) != null) {
      return view;
    }
    return Gather.join(List.of(view), dtype, view.shape(), this);
  }

  /** Returns the elements as an Arrow buffer, with no copy if they are in this arena already. */
  public ArrowBuf share(TensorView view) {
    TensorView own = adopt(view, view.dtype());
    return requireNonNull(slabOf(own)).buffer.arrow().slice(own.offset(), own.byteSize());
  }

  public BufferAllocator allocator() {
    return attached().allocator();
  }

  public ValueCodec codec() {
    return requireNonNull(
        attached().environment().codec(),
        "Only columns of tensors and numbers have an Arrow form here.");
  }

  /** Closes {@code vector} when the lease ends. */
  public <T extends AutoCloseable> T own(T vector) {
    synchronized (slabs) {
      vectors.add(vector);
    }
    return vector;
  }

  /** Runs parts 0 to {@code parts - 1}, on several threads if this arena has them. */
  public void parallel(int parts, IntConsumer part) {
    if (resources == null || parts < 2) {
      IntStream.range(0, parts).forEach(part);
    } else {
      resources.threads().parallel(parts, part);
    }
  }

  /** Invalidates every view and vector, but keeps the buffers' contents until {@link #close}. */
  public void seal() {
    if (resources != null) {
      lease.end();
      synchronized (slabs) {
        Failures.closeAll(vectors);
        vectors.clear();
      }
    }
  }

  @Override
  public void close() {
    if (resources != null) {
      seal();
      synchronized (slabs) {
        slabs.values().forEach(slab -> slab.buffer.release());
        slabs.clear();
      }
      resources.forget(this);
    }
  }

  /** Returns null for a view of other memory. */
  public @Nullable Slab slabOf(TensorView view) {
    synchronized (slabs) {
      return view.lease() == lease ? slabs.get(view.buffer()) : null;
    }
  }

  private TaskResources attached() {
    if (resources == null) {
      throw new TensorException(
          "A batch built with Batch.of or Batch.empty has no Arrow memory. Derive it from the batch that the function was given.");
    }
    return resources;
  }
}
