package io.sparktensor.internal.tensor;

import io.sparktensor.Interpolation;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * Is {@link Resample} for uint8 of up to 4 channels, in Pillow's fixed point. It gives its result a
 * row at a time, with the channels one after another, so that the JIT can use vector instructions.
 */
public final class ByteResample {
  static final int MOST_CHANNELS = 4;
  private static final int BITS = 22;
  private static final int HALF = 1 << (BITS - 1);

  /** The taps that one sweep over a row applies. A loop over so few would be mostly overhead. */
  private static final int UNROLLED = 4;

  private final ByteBuffer in;
  private final int stride;
  private final int channels;
  private final int width;
  private final int[] first;
  private final int[][] weights;
  private final boolean overshoots;
  private final int corner;
  private final byte[] line;

  // Two channels of a pixel in the halves of a long, which one multiplication serves.
  private final long[] pairs;
  private final long[] sums;

  /** Takes the rows of a result. */
  public interface Rows {
    /** {@code planes} has all pixels of the first channel, then those of the second, and so on. */
    void accept(int y, int[] planes);
  }

  private ByteResample(ByteBuffer in, int[] shape, Box cut, Taps across, boolean overshoots) {
    this.in = in;
    this.channels = shape.length == 3 ? shape[2] : 1;
    this.stride = shape[1] * channels;
    this.width = across.first.length;
    this.overshoots = overshoots;
    int left = across.first[0];
    int span = across.first[width - 1] + across.weights[width - 1].length - left;
    this.corner = cut.top() * stride + (cut.left() + left) * channels;
    this.first = Arrays.stream(across.first).map(at -> at - left).toArray();
    this.weights = new int[(across.most + UNROLLED - 1) / UNROLLED][width * UNROLLED];
    for (int x = 0; x < width; x++) {
      for (int tap = 0; tap < across.weights[x].length; tap++) {
        weights[tap / UNROLLED][x * UNROLLED + tap % UNROLLED] = fixed(across.weights[x][tap]);
      }
    }
    this.line = new byte[span * channels];
    this.pairs = new long[span + weights.length * UNROLLED];
    this.sums = new long[width];
  }

  /** Resizes the {@code cut} of an image to a height and a width, and gives the {@code window}. */
  public static void of(
      View image, Box cut, int height, int width, Box window, Interpolation method, Rows out) {
    Taps down = new Taps(cut.height(), height, window.top(), window.height(), method);
    Taps across = new Taps(cut.width(), width, window.left(), window.width(), method);
    // The roundings of many weights add up, too.
    boolean overshoots = method == Interpolation.BICUBIC || down.most + across.most > 1000;
    image.read(
        in -> {
          new ByteResample(in, image.shape(), cut, across, overshoots).run(down, out);
          return out;
        });
  }

  /** Returns what writes rows as {@code [height, width, channels]}. */
  public static Rows into(View result, boolean flipped) {
    int width = result.shape()[1];
    byte[] row = new byte[result.size() / result.shape()[0]];
    int channels = row.length / width;
    ByteBuffer out = result.bytes();
    return (y, planes) -> {
      for (int channel = 0; channel < channels; channel++) {
        int at = flipped ? row.length - channels + channel : channel;
        int step = flipped ? -channels : channels;
        for (int x = 0; x < width; x++) {
          row[at + x * step] = (byte) planes[channel * width + x];
        }
      }
      out.put(y * row.length, row);
    };
  }

  /** Filters across and then down, and keeps only the rows that one output row draws on. */
  private void run(Taps down, Rows out) {
    int[][] recent = new int[down.most][width * channels];
    int[] sum = new int[width * channels];
    int next = 0;
    for (int y = 0; y < down.first.length; y++) {
      double[] own = down.weights[y];
      for (next = Math.max(next, down.first[y]); next < down.first[y] + own.length; next++) {
        across(next, recent[next % down.most]);
      }
      Arrays.fill(sum, HALF);
      for (int tap = 0; tap < own.length; tap++) {
        add(sum, recent[(down.first[y] + tap) % down.most], fixed(own[tap]));
      }
      settle(sum);
      out.accept(y, sum);
    }
  }

  private void across(int y, int[] out) {
    in.get(corner + y * stride, line);
    for (int channel = 0; channel < channels; channel += 2) {
      boolean both = channel + 1 < channels;
      spread(channel, both ? 1 : 0);
      Arrays.fill(sums, HALF + ((long) HALF << Integer.SIZE));
      for (int sweep = 0; sweep < weights.length; sweep++) {
        sweep(weights[sweep], sweep * UNROLLED);
      }
      split(out, channel * width, both);
    }
    settle(out);
  }

  private void spread(int channel, int other) {
    int count = line.length / channels;
    for (int x = 0, at = channel; x < count; x++, at += channels) {
      pairs[x] = (line[at] & 0xFFL) | (line[at + other] & 0xFFL) << Integer.SIZE;
    }
  }

  private void sweep(int[] own, int skipped) {
    for (int x = 0; x < sums.length; x++) {
      int at = first[x] + skipped;
      sums[x] +=
          pairs[at] * own[UNROLLED * x]
              + pairs[at + 1] * own[UNROLLED * x + 1]
              + pairs[at + 2] * own[UNROLLED * x + 2]
              + pairs[at + 3] * own[UNROLLED * x + 3];
    }
  }

  private void split(int[] out, int start, boolean both) {
    for (int x = 0; x < sums.length; x++) {
      out[start + x] = (int) sums[x];
    }
    for (int x = 0; both && x < sums.length; x++) {
      // A low half below zero has borrowed from the high one.
      out[start + width + x] = (int) ((sums[x] - (int) sums[x]) >> Integer.SIZE);
    }
  }

  private static void add(int[] sum, int[] row, int weight) {
    for (int i = 0; i < sum.length; i++) {
      sum[i] += weight * row[i];
    }
  }

  private void settle(int[] values) {
    for (int i = 0; i < values.length; i++) {
      values[i] >>= BITS;
    }
    for (int i = 0; overshoots && i < values.length; i++) {
      values[i] = Math.max(0, Math.min(255, values[i]));
    }
  }

  private static int fixed(double weight) {
    return (int) (weight * (1 << BITS) + Math.copySign(0.5, weight));
  }
}
