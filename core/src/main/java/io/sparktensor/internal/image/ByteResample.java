package io.sparktensor.internal.image;

import io.sparktensor.Interpolation;
import io.sparktensor.internal.tensor.TensorView;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.util.Arrays;

/**
 * The fast path of {@link Resample}, for uint8 with up to 4 channels. It uses Pillow's fixed-point
 * arithmetic. The JIT vectorizes only loops over whole int arrays, so four levels are packed into
 * one int, and the horizontal pass runs on transposed strips of the image. That pass also puts the
 * levels in their final order, which the vertical pass keeps.
 */
final class ByteResample {
  static final int MAX_CHANNELS = 4;
  private static final int BITS = 22;
  private static final int HALF = 1 << (BITS - 1);

  /** The most rows in a strip, which is to stay in the cache. */
  private static final int STRIP = 384;

  private static final VarHandle TWO_PIXELS =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

  private final ByteBuffer in;
  private final int stride;
  private final int channels;
  private final boolean overshoots;
  private final ImageRows out;

  /** One row of the result, as bytes and as packed ints. */
  private final byte[] line;

  private final IntBuffer packed;

  private ByteResample(ByteBuffer in, int[] shape, boolean overshoots, ImageRows out, int width) {
    this.in = in;
    this.channels = shape.length == 3 ? shape[2] : 1;
    this.stride = shape[1] * channels;
    this.overshoots = overshoots;
    this.out = out;
    this.line = new byte[(width * channels + Integer.BYTES - 1) & -Integer.BYTES];
    this.packed = ByteBuffer.wrap(line).order(ByteOrder.LITTLE_ENDIAN).asIntBuffer();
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
          ByteResample pass = new ByteResample(in, image.shape(), overshoots, out, window.width());
          pass.down(
              stage.width() == cut.width() ? pass.rows(read) : pass.across(read, across), down);
          return out;
        });
  }

  private int[][] rows(Box box) {
    int[][] rows = Scratch.rows(box.height(), packed.capacity());
    byte[] source = new byte[box.width() * channels];
    int[] places = new int[source.length];
    Arrays.setAll(places, i -> out.place(i / channels, i % channels));
    for (int y = 0; y < box.height(); y++) {
      in.get((box.top() + y) * stride + box.left() * channels, source);
      place(source, places, line);
      packed.get(0, rows[y], 0, packed.capacity());
    }
    return rows;
  }

  private static void place(byte[] source, int[] places, byte[] line) {
    for (int i = 0; i < source.length; i++) {
      line[places[i]] = source[i];
    }
  }

  private int[][] across(Box box, FilterTaps taps) {
    int strips = (box.height() + STRIP - 1) / STRIP;
    int high = (box.height() + strips - 1) / strips;
    int pitch = box.width() * channels;
    byte[] strip = Scratch.strip(high * pitch + Long.BYTES);
    // Only the columns that one output draws on are kept, and the next.
    int[][] columns = new int[taps.maxTaps + 1][high];
    int[][] rows = Scratch.rows(box.height(), packed.capacity());
    int[][] results = Scratch.columns(packed.capacity(), high);
    int[] sum = new int[high];
    for (int top = 0; top < box.height(); top += high) {
      int count = Math.min(high, box.height() - top);
      for (int y = 0; y < count; y++) {
        in.get((box.top() + top + y) * stride + box.left() * channels, strip, y * pitch, pitch);
      }
      for (int x = 0; x < packed.capacity(); x++) {
        Arrays.fill(results[x], 0, high, 0);
      }
      int next = 0;
      for (int x = 0; x < taps.first.length; x++) {
        int first = taps.first[x] - taps.first[0];
        for (next = Math.max(next, first); next < first + taps.weights[x].length; next += 2) {
          int[] left = columns[next % columns.length];
          gather(strip, next * channels, pitch, left, columns[(next + 1) % columns.length]);
        }
        for (int channel = 0; channel < channels; channel++) {
          int place = out.place(x, channel);
          combine(columns, taps, x, channel, sum);
          pack(sum, place % Integer.BYTES, results[place / Integer.BYTES]);
        }
      }
      for (int y = 0; y < count; y += 2) {
        int below = Math.min(y + 1, count - 1);
        transpose(results, y, below, rows[top + y], rows[top + below]);
      }
    }
    return rows;
  }

  private void down(int[][] rows, FilterTaps taps) {
    int[] sum = new int[packed.capacity()];
    int[] result = new int[sum.length];
    for (int y = 0; y < taps.first.length; y++) {
      if (taps.weights[y].length == 1) {
        packed.put(0, rows[taps.first[y] - taps.first[0]], 0, sum.length);
      } else {
        Arrays.fill(result, 0);
        for (int lane = 0; lane < Integer.BYTES; lane++) {
          combine(rows, taps, y, lane, sum);
          pack(sum, lane, result);
        }
        packed.put(0, result);
      }
      out.accept(y, line);
    }
  }

  /**
   * Copies two columns of pixels. With under four channels, the ints' high bytes are never used.
   */
  private void gather(byte[] strip, int start, int pitch, int[] left, int[] right) {
    int shift = Byte.SIZE * channels;
    for (int y = 0, at = start; y < left.length; y++, at += pitch) {
      long both = (long) TWO_PIXELS.get(strip, at);
      left[y] = (int) both;
      right[y] = (int) (both >> shift);
    }
  }

  private void transpose(int[][] columns, int y, int below, int[] row, int[] rowBelow) {
    for (int x = 0, count = packed.capacity(); x < count; x++) {
      int[] column = columns[x];
      row[x] = column[y];
      rowBelow[x] = column[below];
    }
  }

  /** Sums one byte of each int for output line {@code at}. {@code lines} may be a ring buffer. */
  private void combine(int[][] lines, FilterTaps taps, int at, int lane, int[] sum) {
    double[] weights = taps.weights[at];
    int first = taps.first[at] - taps.first[0];
    int shift = Byte.SIZE * lane;
    int second = Math.min(1, weights.length - 1);
    start(
        sum,
        shift,
        lines[first % lines.length],
        fixed(weights[0]),
        lines[(first + second) % lines.length],
        second * fixed(weights[second]));
    for (int tap = 2; tap < weights.length; tap++) {
      add(sum, shift, lines[(first + tap) % lines.length], fixed(weights[tap]));
    }
    for (int i = 0; overshoots && i < sum.length; i++) {
      sum[i] = Math.max(0, Math.min(255 << BITS, sum[i]));
    }
  }

  private static int fixed(double weight) {
    return (int) (weight * (1 << BITS) + Math.copySign(0.5, weight));
  }

  private static void start(int[] sum, int shift, int[] a, int weightA, int[] b, int weightB) {
    for (int i = 0; i < sum.length; i++) {
      sum[i] = HALF + weightA * (a[i] >> shift & 0xFF) + weightB * (b[i] >> shift & 0xFF);
    }
  }

  private static void add(int[] sum, int shift, int[] line, int weight) {
    for (int i = 0; i < sum.length; i++) {
      sum[i] += weight * (line[i] >> shift & 0xFF);
    }
  }

  private static void pack(int[] sum, int lane, int[] result) {
    int shift = Byte.SIZE * lane;
    for (int i = 0; i < sum.length; i++) {
      result[i] |= sum[i] >> BITS << shift;
    }
  }
}
