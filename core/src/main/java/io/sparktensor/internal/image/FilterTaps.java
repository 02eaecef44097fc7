package io.sparktensor.internal.image;

import io.sparktensor.Interpolation;

/** For each output position on one axis, the input positions that it averages. */
final class FilterTaps {
  final int[] first;
  final double[][] weights;
  final int maxTaps;

  /** Computes the taps of {@code count} outputs from {@code start}, for resizing a length. */
  FilterTaps(int from, int to, int start, int count, Interpolation method) {
    double step = (double) from / to;
    double widening = Math.max(1, step);
    double reach = widening * (method == Interpolation.BICUBIC ? 2 : 1);
    first = new int[count];
    weights = new double[count][];
    int longest = 0;
    for (int at = 0; at < count; at++) {
      double centre = (start + at + 0.5) * step;
      // An axis that keeps its length is copied: a weight of 0 would spread a NaN.
      boolean single = from == to || method == Interpolation.NEAREST;
      first[at] =
          single
              ? (int) ((start + at + 0.5) * from / to)
              : Math.max(0, (int) (centre - reach + 0.5));
      int end = single ? first[at] + 1 : Math.min(from, (int) (centre + reach + 0.5));
      double[] row = new double[end - first[at]];
      double total = 0;
      for (int tap = 0; tap < row.length; tap++) {
        row[tap] = single ? 1 : weight(method, Math.abs(first[at] + tap + 0.5 - centre) / widening);
        total += row[tap];
      }
      for (int tap = 0; tap < row.length; tap++) {
        row[tap] /= total;
      }
      weights[at] = row;
      longest = Math.max(longest, row.length);
    }
    maxTaps = longest;
  }

  /** Returns how many inputs lie from the first that it reads to the last. */
  int span() {
    int last = first.length - 1;
    return first[last] + weights[last].length - first[0];
  }

  /** A triangle, or the Catmull-Rom spline. */
  private static double weight(Interpolation method, double x) {
    if (method == Interpolation.BILINEAR) {
      return Math.max(0, 1 - x);
    }
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
  }

  void apply(double[] in, double[] out, int channels) {
    for (int at = 0; at < first.length; at++) {
      double[] row = weights[at];
      for (int channel = 0; channel < channels; channel++) {
        int start = first[at] * channels + channel;
        double sum = 0;
        for (int tap = 0; tap < row.length; tap++) {
          sum += row[tap] * in[start + tap * channels];
        }
        out[at * channels + channel] = sum;
      }
    }
  }
}
