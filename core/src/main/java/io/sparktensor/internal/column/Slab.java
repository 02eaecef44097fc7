package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.TensorView;

/**
 * A buffer of an arena that holds tensors of one dtype, so that a GPU can take them in one copy.
 */
public final class Slab {
  private static final int ALIGNMENT = 64;

  final BufferPool.Buffer buffer;
  private final DType dtype;

  // The part that is in use.
  private int from = Integer.MAX_VALUE;
  private int to;

  Slab(BufferPool.Buffer buffer, DType dtype) {
    this.buffer = buffer;
    this.dtype = dtype;
  }

  static long aligned(long bytes) {
    return (bytes + ALIGNMENT - 1) & -ALIGNMENT;
  }

  boolean hasRoom(int bytes) {
    return aligned(to) + bytes <= buffer.bytes().capacity();
  }

  TensorView append(int[] shape, Lease lease) {
    return use((int) aligned(to), shape, lease);
  }

  TensorView use(int start, int[] shape, Lease lease) {
    TensorView view = new TensorView(dtype, shape, buffer.bytes(), start, lease);
    from = Math.min(from, start);
    to = Math.max(to, start + view.byteSize());
    return view;
  }

  /** Returns all that is in use, on one axis. Between the tensors, its contents are arbitrary. */
  public TensorView whole() {
    return new TensorView(
        dtype, new int[] {(to - from) / dtype.bytes()}, buffer.bytes(), from, Lease.FOREVER);
  }
}
