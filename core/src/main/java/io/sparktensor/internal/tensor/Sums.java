package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.util.Arrays;
import java.util.function.DoubleUnaryOperator;
import org.jspecify.annotations.Nullable;

/** Kernels that add elements up. Floats are summed as float64, and rounded once at the end. */
public final class Sums {
  private Sums() {}

  /** As in NumPy, integers are summed in 64 bits, and wrap there. */
  public static DType sumDType(DType dtype) {
    return dtype.isFloating()
        ? dtype
        : dtype == DType.BOOL || dtype.isSignedInteger() ? DType.INT64 : DType.UINT64;
  }

  public static DType floatDType(DType dtype) {
    return dtype.isFloating() ? dtype : DType.FLOAT64;
  }

  public static TensorView sum(TensorView view, @Nullable Integer axis) {
    AxisLines lines = AxisLines.of(view, axis);
    if (view.dtype().isFloating()) {
      return lines.reduced(rounded(totals(lines, value -> value), view.dtype()));
    }
    long[] values = JavaArrays.toLongs(lines.packed());
    long[] sums = new long[lines.count()];
    Arrays.setAll(
        sums,
        line -> Arrays.stream(values, line * lines.length(), (line + 1) * lines.length()).sum());
    TensorView result = TensorView.allocate(sumDType(view.dtype()), sums.length);
    KernelBuffers.write(result.dtype(), sums, result.buffer(), 0, sums.length);
    return lines.reduced(result);
  }

  public static TensorView mean(TensorView view, @Nullable Integer axis, DType dtype) {
    AxisLines lines = AxisLines.of(view, axis);
    return lines.reduced(
        rounded(
            Arrays.stream(totals(lines, value -> value))
                .map(total -> total / lines.length())
                .toArray(),
            dtype));
  }

  /** Returns the Euclidean norm. */
  public static TensorView norm(TensorView view, @Nullable Integer axis, DType dtype) {
    AxisLines lines = AxisLines.of(view, axis);
    return lines.reduced(
        rounded(
            Arrays.stream(totals(lines, value -> value * value)).map(Math::sqrt).toArray(), dtype));
  }

  public static TensorView softmax(TensorView view, int axis) {
    AxisLines lines = AxisLines.of(view, axis);
    double[] values = JavaArrays.toDoubles(lines.packed());
    for (int from = 0; from < values.length; from += lines.length()) {
      int to = from + lines.length();
      double largest = Arrays.stream(values, from, to).max().orElseThrow();
      double total = 0;
      for (int i = from; i < to; i++) {
        values[i] = Math.exp(values[i] - largest);
        total += values[i];
      }
      for (int i = from; i < to; i++) {
        values[i] /= total;
      }
    }
    return lines.restored(rounded(values, floatDType(view.dtype())), lines.length());
  }

  /** Returns NaN if either tensor is all zeros, or has a value that is not finite. */
  public static double cosineSimilarity(TensorView left, TensorView right) {
    if (!Arrays.equals(left.shape(), right.shape())) {
      throw new TensorException(
          "Cannot compare %s with %s. Give them one shape.".formatted(left, right));
    }
    double[] a = JavaArrays.toDoubles(left);
    double[] b = JavaArrays.toDoubles(right);
    if (left.dtype() == DType.FLOAT64 || right.dtype() == DType.FLOAT64) {
      rescale(a);
      rescale(b);
    }
    double both = 0;
    double first = 0;
    double second = 0;
    for (int i = 0; i < a.length; i++) {
      both += a[i] * b[i];
      first += a[i] * a[i];
      second += b[i] * b[i];
    }
    return both / (Math.sqrt(first) * Math.sqrt(second));
  }

  /** Scales by a power of two, which is exact, so that no square overflows or vanishes. */
  private static void rescale(double[] values) {
    double largest = 0;
    for (double value : values) {
      largest = Math.max(largest, Math.abs(value));
    }
    double factor = Math.scalb(1.0, -Math.getExponent(largest));
    for (int i = 0; i < values.length; i++) {
      values[i] *= factor;
    }
  }

  private static double[] totals(AxisLines lines, DoubleUnaryOperator term) {
    double[] values = JavaArrays.toDoubles(lines.packed());
    double[] totals = new double[lines.count()];
    for (int line = 0; line < totals.length; line++) {
      for (int i = line * lines.length(); i < (line + 1) * lines.length(); i++) {
        totals[line] += term.applyAsDouble(values[i]);
      }
    }
    return totals;
  }

  private static TensorView rounded(double[] values, DType dtype) {
    return Cast.rounded(JavaArrays.of(values), dtype);
  }
}
