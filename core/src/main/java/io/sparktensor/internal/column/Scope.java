package io.sparktensor.internal.column;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.jspecify.annotations.Nullable;

/** The memory of one batch: reused buffers, the lease on them, and the Arrow vectors over them. */
public final class Scope implements AutoCloseable {
  /** For batches that users build: plain heap memory, one thread, and no end. */
  public static final Scope HEAP = new Scope(null);

  private final @Nullable Workspace workspace;
  private final Lease lease;
  private final IdentityHashMap<ByteBuffer, BufferPool.Block> blocks = new IdentityHashMap<>();
  private final List<AutoCloseable> vectors = new ArrayList<>();

  Scope(@Nullable Workspace workspace) {
    this.workspace = workspace;
    this.lease = workspace == null ? Lease.FOREVER : new Lease();
  }

  public Lease lease() {
    return lease;
  }

  /** Returns room with arbitrary contents. */
  public View allocate(DType dtype, int... shape) {
    if (workspace == null) {
      return View.allocate(dtype, shape);
    }
    BufferPool.Block block = workspace.batches().acquire(Shapes.size(dtype, shape) * dtype.bytes());
    synchronized (blocks) {
      blocks.put(block.bytes(), block);
    }
    return new View(dtype, shape, block.bytes(), 0, lease);
  }

  /**
   * Returns the view itself if it lies packed in this scope as {@code dtype}, else a copy that
   * does.
   */
  public View adopt(View view, DType dtype) {
    if (view.dtype() == dtype && view.isPacked() && block(view) != null) {
      return view;
    }
    return Gather.join(List.of(view), dtype, view.shape(), this);
  }

  /** Returns the elements as an Arrow buffer, with no copy if they are in this scope already. */
  public ArrowBuf share(View view) {
    View own = adopt(view, view.dtype());
    return requireNonNull(block(own)).arrow().slice(own.offset(), own.byteSize());
  }

  public BufferAllocator allocator() {
    return attached().allocator();
  }

  public ValueCodec codec() {
    return requireNonNull(
        attached().host().codec(), "Only columns of tensors and numbers have an Arrow form here.");
  }

  /** Closes {@code vector} when the lease ends. */
  public <T extends AutoCloseable> T own(T vector) {
    synchronized (blocks) {
      vectors.add(vector);
    }
    return vector;
  }

  /** Runs parts 0 to {@code parts - 1}, on several threads if this scope has them. */
  public void parallel(int parts, IntConsumer part) {
    if (workspace == null || parts < 2) {
      IntStream.range(0, parts).forEach(part);
    } else {
      workspace.threads().parallel(parts, part);
    }
  }

  /** Ends every view and vector, and keeps the buffers' contents until {@link #close}. */
  public void seal() {
    if (workspace != null) {
      lease.end();
      synchronized (blocks) {
        Failures.closeAll(vectors);
        vectors.clear();
      }
    }
  }

  @Override
  public void close() {
    if (workspace != null) {
      seal();
      synchronized (blocks) {
        blocks.values().forEach(workspace.batches()::release);
        blocks.clear();
      }
      workspace.forget(this);
    }
  }

  private BufferPool.@Nullable Block block(View view) {
    synchronized (blocks) {
      return view.lease() == lease ? blocks.get(view.buffer()) : null;
    }
  }

  private Workspace attached() {
    if (workspace == null) {
      throw new TensorException(
          "A batch built with Batch.of or Batch.empty has no Arrow memory. Derive it from the batch that the function was given.");
    }
    return workspace;
  }
}
