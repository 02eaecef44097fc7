package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Elements of one dtype in a little-endian buffer. The public {@code Tensor} wraps one. The buffer
 * is shared, so it is only ever addressed by absolute index, and arrays are not copied on the way
 * in or out.
 */
public final class TensorView {
  private final DType dtype;
  private final int[] shape;
  private final int size;
  private final ByteBuffer buffer;
  private final int offset;
  private final Lease lease;

  /** In bytes; null when the elements are row-major with no gaps. */
  private final int @Nullable [] strides;

  public TensorView(DType dtype, int[] shape, ByteBuffer buffer, int offset, Lease lease) {
    this(dtype, shape, buffer, offset, lease, null);
  }

  private TensorView(
      DType dtype,
      int[] shape,
      ByteBuffer buffer,
      int offset,
      Lease lease,
      int @Nullable [] strides) {
    this.dtype = dtype;
    this.shape = shape;
    this.size = Shapes.size(dtype, shape);
    this.buffer = buffer;
    this.offset = size == 0 ? 0 : offset;
    this.lease = lease;
    this.strides = strides == null || size == 0 || isRowMajor(strides) ? null : strides;
  }

  /** Returns zeros on the heap, for the caller to fill before it shares them. */
  public static TensorView allocate(DType dtype, int... shape) {
    return new TensorView(
        dtype,
        shape,
        wrap(HeapGuard.allocate(Shapes.size(dtype, shape) * dtype.bytes())),
        0,
        Lease.FOREVER);
  }

  public static ByteBuffer wrap(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  public DType dtype() {
    return dtype;
  }

  public int[] shape() {
    return shape;
  }

  public int rank() {
    return shape.length;
  }

  public int size() {
    return size;
  }

  public int byteSize() {
    return size * dtype.bytes();
  }

  /** Returns the whole underlying buffer, which may be read only under {@link #lease}. */
  public ByteBuffer buffer() {
    return buffer;
  }

  public int offset() {
    return offset;
  }

  public Lease lease() {
    return lease;
  }

  public boolean isPacked() {
    return strides == null;
  }

  /** Returns this view if it is row-major with no gaps, else a copy that is. */
  public TensorView packed() {
    return isPacked() ? this : copy();
  }

  public TensorView copy() {
    TensorView copy = allocate(dtype, shape);
    copyTo(copy.buffer, 0);
    return copy;
  }

  /** Gives {@code reader} exactly the elements, row-major, in a buffer that it must not keep. */
  public <T extends @Nullable Object> T read(Function<ByteBuffer, T> reader) {
    TensorView packed = packed();
    return lease.during(() -> reader.apply(packed.bytes()));
  }

  /** Returns the bytes of a packed view, with no protection by the lease. */
  public ByteBuffer bytes() {
    return buffer.slice(offset, byteSize()).order(ByteOrder.LITTLE_ENDIAN);
  }

  /** Writes the elements, row-major, at an index of {@code target}. */
  public void copyTo(ByteBuffer target, int at) {
    lease.enter();
    try {
      if (strides == null) {
        target.put(at, buffer, offset, byteSize());
        return;
      }
      int outer = shape.length;
      int run = dtype.bytes();
      while (outer > 0 && (strides[outer - 1] == run || shape[outer - 1] == 1)) {
        run *= shape[--outer];
      }
      copyRuns(strides, 0, outer, run, offset, target, at);
    } finally {
      lease.exit();
    }
  }

  /** Writes the one element of this view {@code count} times at an index of {@code target}. */
  public void repeatInto(ByteBuffer target, int at, int count) {
    int bytes = count * dtype.bytes();
    if (bytes > 0) {
      copyTo(target, at);
    }
    int done = dtype.bytes();
    while (done < bytes) {
      int next = Math.min(done, bytes - done);
      target.put(at + done, target, at, next);
      done += next;
    }
  }

  private int copyRuns(
      int[] steps, int axis, int outer, int run, int from, ByteBuffer target, int at) {
    if (axis == outer) {
      target.put(at, buffer, from, run);
      return at + run;
    }
    for (int i = 0; i < shape[axis]; i++) {
      at = copyRuns(steps, axis + 1, outer, run, from + i * steps[axis], target, at);
    }
    return at;
  }

  public TensorView reshape(int[] wanted) {
    TensorView packed = packed();
    return new TensorView(
        dtype, Shapes.resolve(dtype, wanted, size), packed.buffer, packed.offset, packed.lease);
  }

  /** Returns the part of a packed view that starts at an element and has a given shape. */
  public TensorView region(int start, int[] regionShape) {
    return new TensorView(dtype, regionShape, buffer, offset + start * dtype.bytes(), lease);
  }

  public TensorView slice(int axis, int from, int to) {
    if (axis < 0 || axis >= shape.length || from < 0 || from > to || to > shape[axis]) {
      throw new TensorException(
          "Cannot take %d to %d on axis %d of %s. Give an axis that exists, and 0 <= from <= to <= its length."
              .formatted(from, to, axis, this));
    }
    return stride(axis, from, to - from, 1);
  }

  /** Returns {@code count} positions of an axis, {@code step} apart, which must all exist. */
  TensorView stride(int axis, int from, int count, int step) {
    int[] shorter = shape.clone();
    shorter[axis] = count;
    int[] steps = strides().clone();
    int start = offset + from * steps[axis];
    steps[axis] *= step;
    return new TensorView(dtype, shorter, buffer, start, lease, steps);
  }

  /** Returns what is left when the leading axes are fixed at {@code index}. */
  public TensorView at(int... index) {
    int[] steps = strides();
    int start = offset;
    for (int axis = 0; axis < index.length; axis++) {
      if (axis >= shape.length || index[axis] < 0 || index[axis] >= shape[axis]) {
        throw new TensorException(
            "The index %s is outside %s. Count from 0, with at most one number per axis."
                .formatted(Arrays.toString(index), this));
      }
      start += index[axis] * steps[axis];
    }
    return new TensorView(
        dtype,
        Arrays.copyOfRange(shape, index.length, shape.length),
        buffer,
        start,
        lease,
        Arrays.copyOfRange(steps, index.length, shape.length));
  }

  /** Returns a view whose axis i is this one's axis {@code axes[i]}. */
  public TensorView permute(int[] axes) {
    if (!Arrays.equals(
        Arrays.stream(axes).sorted().toArray(), IntStream.range(0, shape.length).toArray())) {
      throw new TensorException(
          "%s is no permutation of the axes of %s. Name each axis once."
              .formatted(Arrays.toString(axes), this));
    }
    int[] steps = strides();
    return new TensorView(
        dtype,
        Arrays.stream(axes).map(axis -> shape[axis]).toArray(),
        buffer,
        offset,
        lease,
        Arrays.stream(axes).map(axis -> steps[axis]).toArray());
  }

  /** Repeats the elements to fill a shape from {@link Shapes#broadcast}, without copying. */
  TensorView broadcast(int[] target) {
    int[] own = strides();
    int[] steps = new int[target.length];
    for (int axis = 0; axis < shape.length; axis++) {
      steps[axis + target.length - shape.length] = shape[axis] == 1 ? 0 : own[axis];
    }
    return new TensorView(dtype, target, buffer, offset, lease, steps);
  }

  private int[] strides() {
    return strides == null ? Shapes.strides(dtype, shape) : strides;
  }

  private boolean isRowMajor(int[] steps) {
    int expected = dtype.bytes();
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      if (shape[axis] != 1 && steps[axis] != expected) {
        return false;
      }
      expected *= shape[axis];
    }
    return true;
  }

  /** Returns text such as {@code uint8[224,224,3]}. */
  @Override
  public String toString() {
    return dtype + Shapes.format(shape);
  }
}
