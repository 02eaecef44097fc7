package io.sparktensor.internal.image;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.TensorView;
import java.awt.color.ColorSpace;
import java.awt.image.BufferedImage;
import java.awt.image.ColorModel;
import java.awt.image.DataBuffer;
import java.awt.image.IndexColorModel;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.OptionalInt;
import java.util.stream.IntStream;
import javax.imageio.ImageTypeSpecifier;

/**
 * Turns a decoded image into a tensor. It reads the stored samples, since {@code getRGB} would
 * brighten grey by a gamma curve.
 */
public final class Pixels {
  static final ImageTypeSpecifier RGB =
      ImageTypeSpecifier.createInterleaved(
          ColorSpace.getInstance(ColorSpace.CS_sRGB),
          new int[] {0, 1, 2},
          DataBuffer.TYPE_BYTE,
          false,
          false);
  private static final int OPAQUE = 255;

  private Pixels() {}

  /** Returns nothing for a mode in which the file decides. */
  public static OptionalInt channels(ImageMode mode) {
    return switch (mode) {
      case GRAY, INDEX -> OptionalInt.of(1);
      case GRAY_ALPHA -> OptionalInt.of(2);
      case RGB -> OptionalInt.of(3);
      case RGBA -> OptionalInt.of(4);
      case UNCHANGED -> OptionalInt.empty();
    };
  }

  static TensorView of(BufferedImage image, ImageMode mode) throws IOException {
    ColorModel model = image.getColorModel();
    int channels =
        channels(mode).orElseGet(() -> (isGray(model) ? 1 : 3) + (model.hasAlpha() ? 1 : 0));
    boolean deep = model.getComponentSize(0) > Byte.SIZE;
    int space = model.getColorSpace().getType();
    if (model.getComponentSize(0) > Short.SIZE
        || model.getTransferType() == DataBuffer.TYPE_SHORT) {
      throw new IOException("its samples are no integers of up to 16 bits");
    }
    if (space != ColorSpace.TYPE_RGB
        && space != ColorSpace.TYPE_GRAY
        && space != ColorSpace.TYPE_CMYK) {
      throw new IOException("its colours are no RGB, grey or CMYK");
    }
    DType dtype =
        deep && mode == ImageMode.UNCHANGED && space != ColorSpace.TYPE_CMYK
            ? DType.UINT16
            : DType.UINT8;
    if (mode == ImageMode.INDEX && (deep || image.getRaster().getNumBands() != 1)) {
      throw new IOException("it has no palette, and is no 8-bit grey, as the mode index needs");
    }
    int width = image.getWidth();
    TensorView result = Cells.allocate(dtype, new int[] {image.getHeight(), width, channels});
    ByteBuffer out = result.bytes();
    if (channels == 3
        && !deep
        && space == ColorSpace.TYPE_RGB
        && image.getRaster().getNumDataElements() == 3) {
      // In the order of its bands, however it stores them.
      byte[] row = new byte[3 * width];
      for (int y = 0; y < image.getHeight(); y++) {
        out.put((byte[]) image.getRaster().getDataElements(0, y, width, 1, row));
      }
      return result;
    }
    int bands = image.getRaster().getNumBands();
    int[] samples = new int[width * bands];
    int[] rgba = new int[4];
    for (int y = 0; y < image.getHeight(); y++) {
      image.getRaster().getPixels(0, y, width, 1, samples);
      if (dtype == DType.UINT16 && bands == channels) {
        Arrays.stream(samples).forEach(sample -> out.putShort((short) sample));
        continue;
      }
      if (mode == ImageMode.INDEX) {
        Arrays.stream(samples).forEach(sample -> out.put((byte) sample));
        continue;
      }
      for (int at = 0; at < samples.length; at += bands) {
        toRgba(model, samples, at, rgba);
        if (channels < 3) {
          // ITU-R 601 luma, in 16-bit fixed point.
          out.put((byte) ((19595 * rgba[0] + 38470 * rgba[1] + 7471 * rgba[2] + 0x8000) >> 16));
        } else {
          out.put((byte) rgba[0]).put((byte) rgba[1]).put((byte) rgba[2]);
        }
        if (channels % 2 == 0) {
          out.put((byte) rgba[3]);
        }
      }
    }
    return result;
  }

  private static void toRgba(ColorModel model, int[] samples, int at, int[] rgba) {
    if (model instanceof IndexColorModel palette) {
      palette.getComponents(samples[at], rgba, 0);
      rgba[3] = palette.getAlpha(samples[at]);
      return;
    }
    int colours = model.getNumColorComponents();
    rgba[3] = model.hasAlpha() ? level(model, samples, at, colours) : OPAQUE;
    for (int i = 0; i < 3; i++) {
      int level = level(model, samples, at, colours == 1 ? 0 : i);
      if (colours == 4) {
        level = ((OPAQUE - level) * (OPAQUE - level(model, samples, at, 3)) + OPAQUE / 2) / OPAQUE;
      } else if (model.isAlphaPremultiplied() && rgba[3] > 0) {
        level = Math.min(OPAQUE, level * OPAQUE / rgba[3]);
      }
      rgba[i] = level;
    }
  }

  /** Keeps the high byte of a deep sample, and stretches a shallow one. */
  private static int level(ColorModel model, int[] samples, int at, int band) {
    int bits = model.getComponentSize(band);
    int sample = samples[at + band];
    return bits >= Byte.SIZE ? sample >> (bits - Byte.SIZE) : sample * OPAQUE / ((1 << bits) - 1);
  }

  /** ImageIO gives grey of fewer than 8 bits as a palette. */
  private static boolean isGray(ColorModel model) {
    if (model instanceof IndexColorModel palette) {
      int last = palette.getMapSize() - 1;
      return last > 0
          && IntStream.rangeClosed(0, last)
              .allMatch(i -> (palette.getRGB(i) & 0xFFFFFF) == i * OPAQUE / last * 0x010101);
    }
    return model.getColorSpace().getType() == ColorSpace.TYPE_GRAY;
  }
}
