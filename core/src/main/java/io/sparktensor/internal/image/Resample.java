package io.sparktensor.internal.image;

import io.sparktensor.DType;
import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.KernelBuffers;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** Resizes the first two axes of a tensor, with a filter that widens as the image shrinks. */
final class Resample {
  private Resample() {}

  static TensorView of(TensorView image, int height, int width, Interpolation method) {
    int[] shape = image.shape().clone();
    shape[0] = height;
    shape[1] = width;
    if (Arrays.equals(shape, image.shape())) {
      return image;
    }
    if (image.dtype() == DType.BOOL && method != Interpolation.NEAREST) {
      throw new TensorException(
          image + " has no values between its two. Resize it by nearest, or cast it first.");
    }
    TensorView result = Cells.allocate(image.dtype(), shape);
    if (image.dtype() == DType.UINT8
        && result.size() / height / width <= ByteResample.MAX_CHANNELS) {
      Box whole = Box.whole(image.shape()[0], image.shape()[1]);
      ImagePlan.Stage stage =
          new ImagePlan.Stage(whole, height, width, method, Box.whole(height, width));
      ByteResample.of(image, stage, ImageRows.interleaved(result));
      return result;
    }
    return image.read(
        in -> {
          if (method == Interpolation.NEAREST) {
            nearest(in, image.shape(), result);
          } else {
            filter(in, image.shape(), result, method);
          }
          return result;
        });
  }

  private static void nearest(ByteBuffer in, int[] from, TensorView result) {
    int height = result.shape()[0];
    int width = result.shape()[1];
    int pixel = result.byteSize() / height / width;
    ByteBuffer out = result.bytes();
    for (int y = 0; y < height; y++) {
      int row = from[1] * (int) ((y + 0.5) * from[0] / height);
      for (int x = 0; x < width; x++) {
        out.put(
            (y * width + x) * pixel,
            in,
            (row + (int) ((x + 0.5) * from[1] / width)) * pixel,
            pixel);
      }
    }
  }

  /** Filters across and then down, and keeps only the rows that one output row draws on. */
  private static void filter(ByteBuffer in, int[] from, TensorView result, Interpolation method) {
    DType dtype = result.dtype();
    int channels = from.length == 3 ? from[2] : 1;
    FilterTaps down = new FilterTaps(from[0], result.shape()[0], 0, result.shape()[0], method);
    FilterTaps across = new FilterTaps(from[1], result.shape()[1], 0, result.shape()[1], method);
    double[] source = new double[from[1] * channels];
    double[] sum = new double[result.shape()[1] * channels];
    double[][] recent = new double[down.maxTaps][sum.length];
    long[] whole = new long[sum.length];
    Cast narrow = new Cast(dtype);
    ByteBuffer wide = TensorView.wrap(new byte[dtype.isFloating() ? sum.length * Double.BYTES : 0]);
    ByteBuffer out = result.bytes();
    int next = 0;
    for (int y = 0; y < down.first.length; y++) {
      double[] weights = down.weights[y];
      for (; next < down.first[y] + weights.length; next++) {
        KernelBuffers.read(dtype, in, next * source.length * dtype.bytes(), source, source.length);
        across.apply(source, recent[next % down.maxTaps], channels);
        roundToRange(recent[next % down.maxTaps], dtype);
      }
      Arrays.fill(sum, 0);
      for (int tap = 0; tap < weights.length; tap++) {
        double[] row = recent[(down.first[y] + tap) % down.maxTaps];
        double weight = weights[tap];
        for (int i = 0; i < sum.length; i++) {
          sum[i] += weight * row[i];
        }
      }
      int at = y * sum.length * dtype.bytes();
      if (dtype.isFloating()) {
        KernelBuffers.write(DType.FLOAT64, sum, wide, 0, sum.length);
        narrow.convert(DType.FLOAT64, wide, 0, out, at, sum.length);
      } else {
        roundToRange(sum, dtype);
        for (int i = 0; i < sum.length; i++) {
          whole[i] =
              sum[i] < 0x1p63 || dtype != DType.UINT64
                  ? (long) sum[i]
                  : (long) (sum[i] - 0x1p63) + Long.MIN_VALUE;
        }
        KernelBuffers.write(dtype, whole, out, at, sum.length);
      }
    }
  }

  /** Rounds to values that an integer dtype holds. A bicubic filter overshoots at edges. */
  private static void roundToRange(double[] values, DType dtype) {
    if (dtype.isFloating()) {
      return;
    }
    double count = Math.scalb(1.0, 8 * dtype.bytes());
    double lowest = dtype.isSignedInteger() ? -count / 2 : 0;
    for (int i = 0; i < values.length; i++) {
      values[i] = Math.max(lowest, Math.min(lowest + count - 1, Math.floor(values[i] + 0.5)));
    }
  }
}
