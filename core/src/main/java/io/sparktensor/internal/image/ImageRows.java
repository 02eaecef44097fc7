package io.sparktensor.internal.image;

import io.sparktensor.internal.tensor.Box;
import io.sparktensor.internal.tensor.ByteResample;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;

/** Writes an image's rows in its final layout and dtype. */
final class ImageRows implements ByteResample.Rows {
  private final ByteBuffer out;
  private final int height;
  private final int width;
  private final int bytes;
  private final boolean channelsLast;
  private final boolean flipped;
  private final int[][] levels;
  private final byte[] line;

  /** {@code levels} has the bits of each channel's floats; uint8 needs none, and channels first. */
  ImageRows(TensorView out, Box size, boolean channelsLast, boolean flipped, int[][] levels) {
    this.out = out.bytes();
    this.height = size.height();
    this.width = size.width();
    this.bytes = out.dtype().bytes();
    this.channelsLast = channelsLast;
    this.flipped = flipped;
    this.levels = levels;
    this.line = new byte[width];
  }

  @Override
  public void accept(int y, int[][] planes) {
    int channels = planes.length;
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
