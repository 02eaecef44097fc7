package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.KernelBuffers;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;

/**
 * The arithmetic of {@link Scale}, in one pass from a buffer to another. The doubles of a chunk
 * stay in the first-level cache, beside the statistics of each of them, so that the JIT vectorizes
 * the division whatever the shape of a row. An instance serves one thread.
 */
final class ScaleKernel {
  private static final int CHUNK_ELEMENTS = 1024;

  private final DType from;
  private final DType to;
  private final PerElement shifts;
  private final PerElement divisors;

  /** The distance from the shift within which a value becomes 0, or -1. */
  private final PerElement noises;

  private final boolean noisy;
  private final double[] values;

  /** Loops over an array take half the time of those over a buffer, so floats pass through this. */
  private final float[] floats;

  /** The sums of the results' magnitudes. Unlike a comparison, a sum is vectorized. */
  private final double[] magnitudes;

  /** A number for each statistic, and the same for each element of the current chunk. */
  private static final class PerElement {
    final double[] statistics;
    final double[] chunk;

    PerElement(int statistics, int elements) {
      this.statistics = new double[statistics];
      this.chunk = new double[elements];
    }

    /** Fills the chunk from an element of a row, in which each statistic serves {@code run}. */
    void load(int first, int run, int count) {
      int statistic = first / run;
      int at = 0;
      while (at < count) {
        int length;
        if (run == 1) {
          length = Math.min(count - at, statistics.length - statistic);
          System.arraycopy(statistics, statistic, chunk, at, length);
          statistic = 0;
        } else {
          length = Math.min(count - at, run - (first + at) % run);
          Arrays.fill(chunk, at, at + length, statistics[statistic]);
          statistic = (statistic + 1) % statistics.length;
        }
        at += length;
      }
    }
  }

  ScaleKernel(List<Double> shift, List<Double> scale, DType from, DType to, int elements) {
    this.from = from;
    this.to = to;
    this.values = new double[Math.min(elements, CHUNK_ELEMENTS)];
    this.floats = new float[values.length];
    this.magnitudes = new double[values.length];
    this.noisy = scale.contains(Scale.NOISY_CONSTANT);
    this.shifts = new PerElement(shift.size(), values.length);
    this.divisors = new PerElement(shift.size(), values.length);
    this.noises = new PerElement(shift.size(), noisy ? values.length : 0);
    for (int i = 0; i < shift.size(); i++) {
      boolean constant = scale.get(i) == Scale.NOISY_CONSTANT;
      shifts.statistics[i] = shift.get(i);
      divisors.statistics[i] = constant ? 1 : scale.get(i);
      // Twice, as the shift may lie below a power of two that the mean was above.
      noises.statistics[i] = constant ? 2 * NumericColumn.noise(from, shift.get(i)) : -1;
    }
  }

  /**
   * Scales the elements from {@code start} to {@code end}, which are whole rows.
   *
   * @param run how many neighbouring elements share a statistic
   */
  void apply(ByteBuffer in, ByteBuffer out, int start, int end, int run) {
    pass(in, out, start, end, run, false);
    if (to == DType.FLOAT32 && mayHaveOverflowed() && hasInfinity(out, start, end)) {
      pass(in, out, start, end, run, true);
    }
  }

  /** With {@code checked}, a result beyond the range of float32 is an error, and no infinity. */
  private void pass(ByteBuffer in, ByteBuffer out, int start, int end, int run, boolean checked) {
    if (start == end) {
      return;
    }
    int period = shifts.statistics.length * run;
    // If each chunk starts with the first statistic, they are loaded only once.
    int step = period <= values.length ? values.length / period * period : values.length;
    int loaded = -1;
    int at = start;
    while (at < end) {
      int count = Math.min(step, end - at);
      int first = (at - start) % period;
      if (first != loaded) {
        shifts.load(first, run, count);
        divisors.load(first, run, count);
        noises.load(first, run, noisy ? count : 0);
        loaded = first;
      }
      read(in, at * from.bytes(), count);
      divide(values, shifts.chunk, divisors.chunk, magnitudes, count);
      for (int i = 0; noisy && i < count; i++) {
        values[i] = Math.abs(values[i]) <= noises.chunk[i] ? 0 : values[i];
      }
      write(out, at * to.bytes(), count, checked);
      at += count;
    }
  }

  private void read(ByteBuffer in, int at, int count) {
    if (from == DType.FLOAT32) {
      KernelBuffers.read(from, in, at, floats, count);
      widen(floats, values, count);
    } else {
      KernelBuffers.read(from, in, at, values, count);
    }
  }

  private void write(ByteBuffer out, int at, int count, boolean checked) {
    if (to == DType.FLOAT32 && !checked) {
      narrow(values, floats, count);
      KernelBuffers.write(floats, out, at, count);
    } else if (to == DType.FLOAT64) {
      KernelBuffers.write(to, values, out, at, count);
    } else {
      Cast.of(JavaArrays.of(Arrays.copyOf(values, count)), to).copyTo(out, at);
    }
  }

  // Java 17 vectorizes no loop that converts between floats and doubles, so these three are apart.

  private static void widen(float[] floats, double[] values, int count) {
    for (int i = 0; i < count; i++) {
      values[i] = floats[i];
    }
  }

  private static void divide(
      double[] values, double[] shifts, double[] divisors, double[] magnitudes, int count) {
    for (int i = 0; i < count; i++) {
      double result = (values[i] - shifts[i]) / divisors[i];
      values[i] = result;
      magnitudes[i] += Math.abs(result);
    }
  }

  private static void narrow(double[] values, float[] floats, int count) {
    for (int i = 0; i < count; i++) {
      floats[i] = (float) values[i];
    }
  }

  private boolean mayHaveOverflowed() {
    for (double magnitude : magnitudes) {
      if (magnitude > Float.MAX_VALUE || Double.isNaN(magnitude)) {
        Arrays.fill(magnitudes, 0);
        return true;
      }
    }
    return false;
  }

  private static boolean hasInfinity(ByteBuffer out, int start, int end) {
    for (int i = start; i < end; i++) {
      if (Float.isInfinite(out.getFloat(i * Float.BYTES))) {
        return true;
      }
    }
    return false;
  }
}
