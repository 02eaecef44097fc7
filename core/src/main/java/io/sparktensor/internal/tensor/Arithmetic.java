package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** Elementwise arithmetic with NumPy's promotion and broadcasting. Integers wrap, as there. */
public enum Arithmetic {
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE;

  /** The dtypes that a result may be promoted to, narrowest first. */
  private static final List<DType> PROMOTIONS =
      List.of(DType.INT8, DType.INT16, DType.INT32, DType.INT64, DType.FLOAT32);

  /** A plain number takes the tensor's dtype, unless it is of a higher kind (NumPy 2's rule). */
  public DType dtypeOfNumber(DType tensor, boolean fraction) {
    if (!tensor.isFloating() && (fraction || this == DIVIDE)) {
      return DType.FLOAT64;
    }
    return tensor == DType.BOOL ? DType.INT64 : tensor;
  }

  public DType resultDType(List<DType> operands) {
    DType promoted = promote(operands);
    return this == DIVIDE && !promoted.isFloating() ? DType.FLOAT64 : promoted;
  }

  /** Returns the narrowest dtype that holds them all, or float64 if none does. */
  public static DType promote(List<DType> dtypes) {
    return Stream.concat(dtypes.stream(), PROMOTIONS.stream())
        .filter(wide -> dtypes.stream().allMatch(dtype -> dtype.fitsIn(wide)))
        .findFirst()
        .orElse(DType.FLOAT64);
  }

  public TensorView apply(TensorView left, Number right) {
    return apply(left, Cast.scalar(right, dtypeOfNumber(left.dtype(), right instanceof Double)));
  }

  public TensorView apply(TensorView left, TensorView right) {
    DType dtype =
        left.dtype() == right.dtype() && this != DIVIDE
            ? left.dtype()
            : resultDType(List.of(left.dtype(), right.dtype()));
    if (this == SUBTRACT && dtype == DType.BOOL) {
      throw new TensorException("Cannot subtract bool from bool. Cast one to an integer dtype.");
    }
    TensorView result = TensorView.allocate(dtype, Shapes.broadcast(left.shape(), right.shape()));
    if (result.size() == 0) {
      return result;
    }
    TensorView a = repeating(Cast.of(left, dtype), result);
    TensorView b = repeating(Cast.of(right, dtype), result);
    return a.read(
        x ->
            b.read(
                y -> {
                  run(x, a.size(), y, b.size(), result);
                  return result;
                }));
  }

  /**
   * Returns elements that, repeated end to end, give the operand broadcast to the result. Only the
   * axes from its first long one are expanded, and enough leading ones to fill a block.
   */
  private static TensorView repeating(TensorView operand, TensorView result) {
    int[] shape = result.shape();
    int[] own = operand.shape();
    int first = 0;
    while (first < own.length && own[first] == 1) {
      first++;
    }
    int[] trailing = Arrays.copyOfRange(shape, shape.length - (own.length - first), shape.length);
    TensorView period = operand.at(new int[first]).broadcast(trailing);
    int copies = Math.max(1, Math.min(KernelBuffers.CHUNK_ELEMENTS, result.size()) / period.size());
    return copies == 1
        ? period
        : period.reshape(new int[] {-1}).broadcast(new int[] {copies, period.size()});
  }

  private void run(
      ByteBuffer left, int leftSize, ByteBuffer right, int rightSize, TensorView result) {
    int width = result.dtype().bytes();
    Kernel kernel =
        kernel(
            result.dtype(),
            left,
            right,
            result.buffer(),
            Math.min(KernelBuffers.CHUNK_ELEMENTS, result.size()));
    int done = 0;
    while (done < result.size()) {
      int a = done % leftSize;
      int b = done % rightSize;
      int count =
          Math.min(
              Math.min(KernelBuffers.CHUNK_ELEMENTS, result.size() - done),
              Math.min(leftSize - a, rightSize - b));
      kernel.run(a * width, b * width, done * width, count);
      done += count;
    }
  }

  private interface Kernel {
    void run(int leftAt, int rightAt, int outAt, int count);
  }

  private Kernel kernel(DType dtype, ByteBuffer left, ByteBuffer right, ByteBuffer out, int block) {
    if (dtype == DType.INT8 || dtype == DType.UINT8) {
      byte[] a = new byte[block];
      byte[] b = new byte[block];
      return (leftAt, rightAt, outAt, count) -> {
        left.get(leftAt, a, 0, count);
        right.get(rightAt, b, 0, count);
        combine(a, b, count);
        out.put(outAt, a, 0, count);
      };
    }
    if (dtype == DType.FLOAT32) {
      float[] a = new float[block];
      float[] b = new float[block];
      return (leftAt, rightAt, outAt, count) -> {
        KernelBuffers.read(dtype, left, leftAt, a, count);
        KernelBuffers.read(dtype, right, rightAt, b, count);
        combine(a, b, count);
        KernelBuffers.write(a, out, outAt, count);
      };
    }
    if (dtype.isFloating()) {
      double[] a = new double[block];
      double[] b = new double[block];
      return (leftAt, rightAt, outAt, count) -> {
        KernelBuffers.read(dtype, left, leftAt, a, count);
        KernelBuffers.read(dtype, right, rightAt, b, count);
        combine(a, b, count);
        KernelBuffers.write(dtype, a, out, outAt, count);
      };
    }
    long[] a = new long[block];
    long[] b = new long[block];
    return (leftAt, rightAt, outAt, count) -> {
      KernelBuffers.read(dtype, left, leftAt, a, count);
      KernelBuffers.read(dtype, right, rightAt, b, count);
      combine(a, b, count);
      KernelBuffers.write(dtype, a, out, outAt, count);
    };
  }

  // One loop per primitive type. The JIT moves the tests of `this` out of each, then vectorizes it.

  private void combine(byte[] a, byte[] b, int count) {
    for (int i = 0; i < count; i++) {
      a[i] =
          this == ADD
              ? (byte) (a[i] + b[i])
              : this == SUBTRACT ? (byte) (a[i] - b[i]) : (byte) (a[i] * b[i]);
    }
  }

  private void combine(long[] a, long[] b, int count) {
    for (int i = 0; i < count; i++) {
      a[i] = this == ADD ? a[i] + b[i] : this == SUBTRACT ? a[i] - b[i] : a[i] * b[i];
    }
  }

  private void combine(float[] a, float[] b, int count) {
    for (int i = 0; i < count; i++) {
      a[i] =
          this == ADD
              ? a[i] + b[i]
              : this == SUBTRACT ? a[i] - b[i] : this == MULTIPLY ? a[i] * b[i] : a[i] / b[i];
    }
  }

  private void combine(double[] a, double[] b, int count) {
    for (int i = 0; i < count; i++) {
      a[i] =
          this == ADD
              ? a[i] + b[i]
              : this == SUBTRACT ? a[i] - b[i] : this == MULTIPLY ? a[i] * b[i] : a[i] / b[i];
    }
  }
}
