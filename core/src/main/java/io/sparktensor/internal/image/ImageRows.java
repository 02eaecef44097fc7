package io.sparktensor.internal.image;

import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;

/**
 * Writes an image's rows in its final layout and dtype. A row comes as a line of levels that are in
 * their final order already, so that uint8 is only copied.
 */
final class ImageRows {
  private final ByteBuffer out;
  private final int height;
  private final int width;
  private final int channels;
  private final int bytes;
  private final boolean channelsLast;
  private final boolean flipped;
  private final int[][] levels;

  /**
   * {@code levels} maps each channel's 256 levels to the bits of a float, unless the result is
   * uint8.
   */
  ImageRows(TensorView out, Box size, boolean channelsLast, boolean flipped, int[][] levels) {
    this.out = out.bytes();
    this.height = size.height();
    this.width = size.width();
    this.channels = out.size() / height / width;
    this.bytes = out.dtype().bytes();
    this.channelsLast = channelsLast;
    this.flipped = flipped;
    this.levels = levels;
  }

  /** Returns a writer of uint8 {@code [height, width, channels]}. */
  static ImageRows interleaved(TensorView out) {
    return new ImageRows(out, Box.whole(out.shape()[0], out.shape()[1]), true, false, new int[0][]);
  }

  /** Returns where in a line one channel of a column belongs. */
  int place(int x, int channel) {
    int column = flipped ? width - 1 - x : x;
    return channelsLast ? column * channels + channel : channel * width + column;
  }

  void accept(int y, byte[] line) {
    if (bytes == 1 && channelsLast) {
      out.put(y * width * channels, line, 0, width * channels);
      return;
    }
    for (int channel = 0; channel < channels; channel++) {
      int from = channelsLast ? channel : channel * width;
      int to = channelsLast ? y * width * channels + channel : (channel * height + y) * width;
      if (bytes == 1) {
        out.put(to, line, from, width);
      } else {
        widen(line, from, to, channelsLast ? channels : 1, levels[channel]);
      }
    }
  }

  private void widen(byte[] line, int from, int to, int step, int[] floats) {
    for (int x = 0; x < width; x++) {
      int bits = floats[line[from + x * step] & 0xFF];
      if (bytes == Integer.BYTES) {
        out.putInt((to + x * step) * Integer.BYTES, bits);
      } else {
        out.putShort((to + x * step) * Short.BYTES, (short) bits);
      }
    }
  }
}
