package io.sparktensor.internal.image;

import io.sparktensor.Interpolation;
import io.sparktensor.internal.tensor.TensorView;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/**
 * The fast path of {@link Resample}, for uint8 with up to 4 channels. It uses Pillow's fixed-point
 * arithmetic. The JIT vectorizes only loops over whole int arrays, so each pixel is packed into one
 * int, and the horizontal pass runs on transposed strips of the image.
 */
final class ByteResample {
  static final int MAX_CHANNELS = 4;
  private static final int BITS = 22;

  /** The most rows in a strip, which is to stay in the cache. */
  private static final int STRIP = 256;

  private static final VarHandle PIXEL =
      MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);

  private final ByteBuffer in;
  private final int stride;
  private final int channels;
  private final boolean overshoots;

  private ByteResample(ByteBuffer in, int[] shape, boolean overshoots) {
    this.in = in;
    this.channels = shape.length == 3 ? shape[2] : 1;
    this.stride = shape[1] * channels;
    this.overshoots = overshoots;
  }

  /** Resizes the stage's cut of an image, and writes the stage's window of the result. */
  static void of(TensorView image, ImagePlan.Stage stage, ImageRows out) {
    Box cut = stage.cut();
    Box window = stage.window();
    Interpolation method = stage.method();
    FilterTaps down =
        new FilterTaps(cut.height(), stage.height(), window.top(), window.height(), method);
    FilterTaps across =
        new FilterTaps(cut.width(), stage.width(), window.left(), window.width(), method);
    // The roundings of many weights add up, too.
    boolean overshoots = method == Interpolation.BICUBIC || down.maxTaps + across.maxTaps > 1000;
    Box read = cut.inner(new Box(down.first[0], across.first[0], down.span(), across.span()));
    image.read(
        in -> {
          ByteResample resample = new ByteResample(in, image.shape(), overshoots);
          int[][] rows =
              stage.width() == cut.width() ? resample.rows(read) : resample.across(read, across);
          int[][] planes = new int[resample.channels][window.width()];
          for (int y = 0; y < window.height(); y++) {
            for (int channel = 0; channel < planes.length; channel++) {
              resample.combine(rows, down, y, channel, planes[channel]);
            }
            out.accept(y, planes);
          }
          return out;
        });
  }

  private int[][] rows(Box box) {
    int[][] rows = new int[box.height()][box.width()];
    byte[] line = new byte[box.width() * channels + Integer.BYTES];
    for (int y = 0; y < rows.length; y++) {
      in.get((box.top() + y) * stride + box.left() * channels, line, 0, box.width() * channels);
      int[] row = rows[y];
      for (int x = 0; x < row.length; x++) {
        row[x] = (int) PIXEL.get(line, x * channels);
      }
    }
    return rows;
  }

  private int[][] across(Box box, FilterTaps taps) {
    int strips = (box.height() + STRIP - 1) / STRIP;
    int high = (box.height() + strips - 1) / strips;
    int pitch = box.width() * channels;
    byte[] strip = new byte[high * pitch + Integer.BYTES];
    // Only the columns that one output draws on are kept.
    int[][] columns = new int[taps.maxTaps][high];
    int[][] rows = new int[box.height()][taps.first.length];
    int[] sum = new int[high];
    int[] pixels = new int[high];
    for (int top = 0; top < box.height(); top += high) {
      int count = Math.min(high, box.height() - top);
      for (int y = 0; y < count; y++) {
        in.get((box.top() + top + y) * stride + box.left() * channels, strip, y * pitch, pitch);
      }
      int next = 0;
      for (int x = 0; x < taps.first.length; x++) {
        int first = taps.first[x] - taps.first[0];
        for (next = Math.max(next, first); next < first + taps.weights[x].length; next++) {
          gather(strip, next * channels, pitch, columns[next % columns.length]);
        }
        Arrays.fill(pixels, 0);
        for (int channel = 0; channel < channels; channel++) {
          combine(columns, taps, x, channel, sum);
          pack(sum, Byte.SIZE * channel, pixels);
        }
        scatter(pixels, rows, top, count, x);
      }
    }
    return rows;
  }

  /** Copies a column of pixels. With under four channels, the ints' high bytes are never used. */
  private static void gather(byte[] strip, int start, int pitch, int[] column) {
    for (int y = 0, at = start; y < column.length; y++, at += pitch) {
      column[y] = (int) PIXEL.get(strip, at);
    }
  }

  private static void scatter(int[] pixels, int[][] rows, int top, int count, int x) {
    for (int y = 0; y < count; y++) {
      rows[top + y][x] = pixels[y];
    }
  }

  /** Computes one channel of output line {@code at}. {@code lines} may be a ring buffer. */
  private void combine(int[][] lines, FilterTaps taps, int at, int channel, int[] sum) {
    Arrays.fill(sum, 1 << (BITS - 1));
    double[] weights = taps.weights[at];
    int first = taps.first[at] - taps.first[0];
    for (int tap = 0; tap < weights.length; tap++) {
      int weight = (int) (weights[tap] * (1 << BITS) + Math.copySign(0.5, weights[tap]));
      add(sum, lines[(first + tap) % lines.length], Byte.SIZE * channel, weight);
    }
    shift(sum);
    for (int i = 0; overshoots && i < sum.length; i++) {
      sum[i] = Math.max(0, Math.min(255, sum[i]));
    }
  }

  private static void add(int[] sum, int[] line, int shift, int weight) {
    for (int i = 0; i < sum.length; i++) {
      sum[i] += weight * (line[i] >> shift & 0xFF);
    }
  }

  private static void shift(int[] sum) {
    for (int i = 0; i < sum.length; i++) {
      sum[i] >>= BITS;
    }
  }

  private static void pack(int[] levels, int shift, int[] pixels) {
    for (int i = 0; i < pixels.length; i++) {
      pixels[i] |= levels[i] << shift;
    }
  }
}
