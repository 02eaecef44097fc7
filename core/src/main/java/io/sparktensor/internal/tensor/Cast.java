package io.sparktensor.internal.tensor;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Converts elements to one dtype. Fractions are cut off and floats are rounded, but a value beyond
 * the target's range is an error. An instance holds scratch space, so it serves one thread.
 */
public final class Cast {
  private final DType to;
  private long[] longs = {};
  private float[] floats = {};
  private double[] doubles = {};

  public Cast(DType to) {
    this.to = to;
  }

  /** Returns {@code view} itself if it has the dtype, else a converted copy. */
  public static TensorView of(TensorView view, DType to) {
    if (view.dtype() == to) {
      return view;
    }
    TensorView result = TensorView.allocate(to, view.shape());
    return view.read(
        in -> {
          new Cast(to).convert(view.dtype(), in, 0, result.buffer(), 0, view.size());
          return result;
        });
  }

  /** Rounds the floating-point result of a computation, in which an overflow is infinity. */
  static TensorView rounded(TensorView view, DType to) {
    if (view.dtype() == to) {
      return view;
    }
    double[] values = JavaArrays.toFlat(view, double[].class);
    TensorView result = TensorView.allocate(to, view.shape());
    if (to == DType.FLOAT32) {
      IntStream.range(0, values.length)
          .forEach(i -> result.buffer().putFloat(i * Float.BYTES, (float) values[i]));
    } else {
      KernelBuffers.write(to, values, result.buffer(), 0, values.length);
    }
    return result;
  }

  /**
   * Like {@link #scalar}, for a lower or upper bound. A lower bound below the dtype's range, or an
   * upper bound above it, is clamped.
   */
  public static TensorView bound(Number value, DType to, boolean lower) {
    if (to.isFloating()) {
      return rounded(scalar(value, DType.FLOAT64), to);
    }
    BigInteger whole = requireNonNull(wholeNumber(value));
    return scalar(
        lower
            ? whole.max(BigInteger.valueOf(min(to)))
            : whole.min(BigInteger.ONE.shiftLeft(magnitudeBits(to)).subtract(BigInteger.ONE)),
        to);
  }

  /** Returns a number as a tensor of rank 0. An integer dtype must hold it exactly. */
  public static TensorView scalar(Number value, DType to) {
    if (to.isFloating()) {
      TensorView wide = TensorView.allocate(DType.FLOAT64);
      wide.buffer().putDouble(0, value.doubleValue());
      return of(wide, to);
    }
    BigInteger whole = wholeNumber(value);
    if (whole == null
        || whole.compareTo(BigInteger.valueOf(min(to))) < 0
        || whole.bitLength() > magnitudeBits(to)) {
      throw new TensorException(
          "%s cannot hold %s. Use a number that it can, or cast to a wider dtype."
              .formatted(to, value));
    }
    TensorView result = TensorView.allocate(to);
    KernelBuffers.write(to, new long[] {whole.longValue()}, result.buffer(), 0, 1);
    return result;
  }

  /** Converts {@code count} elements between byte offsets of two buffers. */
  public void convert(DType from, ByteBuffer in, int inAt, ByteBuffer out, int outAt, int count) {
    if (from == to) {
      out.put(outAt, in, inAt, count * to.bytes());
      return;
    }
    if (floats.length < Math.min(count, KernelBuffers.CHUNK_ELEMENTS)) {
      int capacity = Math.min(Math.max(count, 2 * floats.length), KernelBuffers.CHUNK_ELEMENTS);
      longs = new long[capacity];
      floats = new float[capacity];
      doubles = new double[capacity];
    }
    for (int done = 0; done < count; done += KernelBuffers.CHUNK_ELEMENTS) {
      int block = Math.min(KernelBuffers.CHUNK_ELEMENTS, count - done);
      int source = inAt + done * from.bytes();
      int target = outAt + done * to.bytes();
      if (to.isFloating()) {
        toFloating(from, in, source, out, target, block);
      } else {
        readIntegers(from, in, source, block);
        KernelBuffers.write(to, longs, out, target, block);
      }
    }
  }

  private void toFloating(
      DType from, ByteBuffer in, int inAt, ByteBuffer out, int outAt, int count) {
    if (to == DType.FLOAT32) {
      KernelBuffers.read(from, in, inAt, floats, count);
      KernelBuffers.write(floats, out, outAt, count);
    } else {
      KernelBuffers.read(from, in, inAt, doubles, count);
      KernelBuffers.write(to, doubles, out, outAt, count);
    }
    if (from.fitsIn(to) || (!from.isFloating() && to != DType.FLOAT16)) {
      return;
    }
    for (int i = 0; i < count; i++) {
      if (Double.isInfinite(KernelBuffers.getDouble(to, out, outAt + i * to.bytes()))
          && Double.isFinite(KernelBuffers.getDouble(from, in, inAt + i * from.bytes()))) {
        throw outOfRange(from);
      }
    }
  }

  private void readIntegers(DType from, ByteBuffer in, int at, int count) {
    long min = min(to);
    if (from.isFloating()) {
      KernelBuffers.read(from, in, at, doubles, count);
      double end = Math.scalb(1.0, magnitudeBits(to));
      for (int i = 0; i < count; i++) {
        double value = doubles[i];
        if (to == DType.BOOL) {
          longs[i] = value == 0 ? 0 : 1;
        } else if (Math.ceil(value) >= (double) min && value < end) {
          longs[i] = value < 0x1p63 ? (long) value : (long) (value - 0x1p63) + Long.MIN_VALUE;
        } else {
          throw outOfRange(from);
        }
      }
      return;
    }
    KernelBuffers.read(from, in, at, longs, count);
    if (to == DType.BOOL || from.fitsIn(to)) {
      return;
    }
    long lowest = from == DType.UINT64 ? 0 : min;
    long highest = Long.MAX_VALUE >>> Math.max(0, 63 - magnitudeBits(to));
    for (int i = 0; i < count; i++) {
      if (longs[i] < lowest || longs[i] > highest) {
        throw outOfRange(from);
      }
    }
  }

  private TensorException outOfRange(DType from) {
    return new TensorException(
        "Cannot cast %s to %s: a value is %soutside its range. Clip the values first, or use a wider dtype."
            .formatted(from, to, from.isFloating() && !to.isFloating() ? "NaN or " : ""));
  }

  private static @Nullable BigInteger wholeNumber(Number value) {
    if (!Double.isFinite(value.doubleValue())) {
      return null;
    }
    BigDecimal exact =
        value instanceof Double || value instanceof Float
            ? new BigDecimal(value.doubleValue())
            : new BigDecimal(value.toString());
    return exact.stripTrailingZeros().scale() <= 0 ? exact.toBigInteger() : null;
  }

  private static int magnitudeBits(DType integer) {
    return integer == DType.BOOL ? 1 : 8 * integer.bytes() - (integer.isSignedInteger() ? 1 : 0);
  }

  private static long min(DType integer) {
    return integer.isSignedInteger() ? -1L << magnitudeBits(integer) : 0;
  }
}
