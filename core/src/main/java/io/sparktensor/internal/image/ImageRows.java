package io.sparktensor.internal.image;

import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;

/** Writes an image's rows in its final layout and dtype. */
final class ImageRows {
  private final ByteBuffer out;
  private final int height;
  private final int width;
  private final int bytes;
  private final boolean channelsLast;
  private final boolean flipped;
  private final int[][] levels;
  private final byte[] line;

  /**
   * {@code levels} maps each channel's 256 levels to the bits of a float, unless the result is
   * uint8.
   */
  ImageRows(TensorView out, Box size, boolean channelsLast, boolean flipped, int[][] levels) {
    this.out = out.bytes();
    this.height = size.height();
    this.width = size.width();
    this.bytes = out.dtype().bytes();
    this.channelsLast = channelsLast;
    this.flipped = flipped;
    this.levels = levels;
    this.line = new byte[channelsLast ? out.size() / height : width];
  }

  /** Returns a writer of uint8 {@code [height, width, channels]}. */
  static ImageRows interleaved(TensorView out) {
    return new ImageRows(out, Box.whole(out.shape()[0], out.shape()[1]), true, false, new int[0][]);
  }

  /** Writes row {@code y}, which is given as one array of levels for each channel. */
  void accept(int y, int[][] planes) {
    int channels = planes.length;
    if (bytes == 1 && channelsLast) {
      interleave(planes);
      out.put(y * line.length, line);
      return;
    }
    for (int channel = 0; channel < channels; channel++) {
      int start = channelsLast ? y * width * channels + channel : (channel * height + y) * width;
      if (bytes == 1) {
        narrow(planes[channel]);
        out.put(start, line);
      } else {
        int step = channelsLast ? channels : 1;
        int at = flipped ? start + (width - 1) * step : start;
        widen(planes[channel], levels[channel], at * bytes, (flipped ? -step : step) * bytes);
      }
    }
  }

  private void interleave(int[][] planes) {
    byte[] row = line;
    int step = flipped ? -planes.length : planes.length;
    for (int channel = 0; channel < planes.length; channel++) {
      int[] plane = planes[channel];
      int at = flipped ? row.length - planes.length + channel : channel;
      for (int x = 0; x < plane.length; x++) {
        row[at + x * step] = (byte) plane[x];
      }
    }
  }

  private void narrow(int[] plane) {
    int last = line.length - 1;
    for (int x = 0; x < line.length; x++) {
      line[x] = (byte) (flipped ? plane[last - x] : plane[x]);
    }
  }

  private void widen(int[] plane, int[] floats, int at, int step) {
    for (int x = 0; x < width; x++) {
      int bits = floats[plane[x]];
      if (bytes == Integer.BYTES) {
        out.putInt(at + x * step, bits);
      } else {
        out.putShort(at + x * step, (short) bits);
      }
    }
  }
}
