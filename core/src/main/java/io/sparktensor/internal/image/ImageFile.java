package io.sparktensor.internal.image;

import io.sparktensor.internal.tensor.View;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Set;
import java.util.zip.CRC32;

/** An image file, with what lies around its pixels read. ImageIO ignores EXIF and checksums. */
final class ImageFile {
  /** Where Pillow too refuses a file: a few bytes can claim any size. */
  private static final long MAX_PIXELS = 180_000_000;

  private static final byte[] JPEG = HexFormat.of().parseHex("ffd8ff");
  private static final byte[] PNG = HexFormat.of().parseHex("89504e470d0a1a0a");
  private static final byte[] EXIF = ascii("Exif\0\0");
  private static final int APP0 = 0xE0;
  private static final int APP1 = 0xE1;
  private static final int APP2 = 0xE2;
  private static final int APP14 = 0xEE;
  private static final Set<Integer> START_OF_FRAME = Set.of(0xC0, 0xC1, 0xC2);
  private static final int START_OF_SCAN = 0xDA;
  private static final int UNKNOWN_SEGMENT = 0xEF;
  private static final int PNG_COLOUR_TYPE = 25;
  private static final int PNG_ALPHA = 4;
  private static final int ORIENTATION_TAG = 0x112;

  /** It is told by the first bytes, since names often lie. */
  enum Format {
    JPEG,
    PNG,
    WEBP,
    TIFF,
    GIF,
    BMP
  }

  final Format format;

  // As a JPEG's or a GIF's header has them, and else 0. Only a JPEG has channels.
  int height;
  int width;
  int channels;

  /**
   * The file, with its colour profile hidden, and the parts that libjpeg or libpng would ignore.
   */
  byte[] bytes;

  int orientation = 1;

  ImageFile(byte[] file) throws IOException {
    bytes = file;
    if (has(0, JPEG)) {
      format = Format.JPEG;
      readSegments(file);
    } else if (has(0, PNG)) {
      format = Format.PNG;
      readChunks(file);
    } else if (has(0, ascii("RIFF")) && has(8, ascii("WEBP"))) {
      format = Format.WEBP;
      readRiff();
    } else if (has(0, ascii("II*\0")) || has(0, ascii("MM\0*"))) {
      format = Format.TIFF;
      readExif(file, 0);
    } else if (has(0, ascii("GIF8")) && file.length > 10) {
      format = Format.GIF;
      width = Short.toUnsignedInt(View.wrap(file).getShort(6));
      height = Short.toUnsignedInt(View.wrap(file).getShort(8));
    } else if (has(0, ascii("BM"))) {
      format = Format.BMP;
    } else {
      throw new IOException("it is no JPEG, PNG, WebP, TIFF, GIF or BMP");
    }
    checkPixels(height, width);
  }

  static void checkPixels(int height, int width) throws IOException {
    if ((long) height * width > MAX_PIXELS) {
      throw new IOException(
          "%d by %d is over the limit of %d pixels".formatted(height, width, MAX_PIXELS));
    }
  }

  private void readRiff() throws IOException {
    ByteBuffer in = View.wrap(bytes);
    long end = 8 + Integer.toUnsignedLong(in.getInt(4));
    if (end > bytes.length) {
      throw new IOException("it is cut short");
    }
    long at = 12;
    while (at + 8 <= end) {
      if (has((int) at, ascii("EXIF"))) {
        readExif(bytes, (int) at + 8);
      }
      long length = Integer.toUnsignedLong(in.getInt((int) at + 4));
      at += 8 + length + length % 2;
    }
  }

  private void readSegments(byte[] original) {
    ByteBuffer in = ByteBuffer.wrap(original);
    int at = 2;
    int adobe = -1;
    boolean jfif = false;

    while (at + 4 <= bytes.length) {
      int marker = Short.toUnsignedInt(in.getShort(at)) - 0xFF00;
      if (marker <= 0 || marker == 0xFF) {
        at++; // Padding, which decoders skip too.
        continue;
      }
      if (marker == START_OF_SCAN) {
        // To libjpeg, JFIF means YCbCr whatever Adobe's segment says.
        if (jfif && channels == 3 && adobe >= 0) {
          hide(original, adobe + 1, UNKNOWN_SEGMENT);
        }
        return;
      }
      jfif |= marker == APP0 && has(at + 4, ascii("JFIF\0"));
      if (START_OF_FRAME.contains(marker) && at + 10 <= bytes.length) {
        height = Short.toUnsignedInt(in.getShort(at + 5));
        width = Short.toUnsignedInt(in.getShort(at + 7));
        channels = height == 0 || width == 0 ? 0 : bytes[at + 9];
      }
      adobe = marker == APP14 && has(at + 4, ascii("Adobe")) ? at : adobe;
      if (marker == APP1 && has(at + 4, EXIF)) {
        readExif(bytes, at + 10);
      } else if (marker == APP2 && has(at + 4, ascii("ICC_PROFILE"))) {
        hide(original, at + 1, UNKNOWN_SEGMENT);
      }
      at += 2 + Short.toUnsignedInt(in.getShort(at + 2));
    }
  }

  /** Changes a byte of a part's type to one that means nothing, so that decoders skip the part. */
  private void hide(byte[] original, int at, int value) {
    bytes = bytes == original ? original.clone() : bytes;
    bytes[at] = (byte) value;
  }

  private void readChunks(byte[] original) throws IOException {
    ByteBuffer in = ByteBuffer.wrap(bytes);
    int at = PNG.length;
    int exif = -1;
    int profile = -1;
    while (at < bytes.length && !has(at + 4, ascii("IEND"))) {
      int length = at + 12 <= bytes.length ? in.getInt(at) : -1;
      if (length < 0 || length > bytes.length - at - 12) {
        throw new IOException("it is cut short");
      }
      CRC32 sum = new CRC32();
      sum.update(bytes, at + 4, 4 + length);
      // A type that starts with a capital holds what the pixels depend on.
      if (bytes[at + 4] < 'a' && (int) sum.getValue() != in.getInt(at + 8 + length)) {
        throw new IOException("a checksum is wrong");
      }
      if (has(at + 4, ascii("eXIf"))) {
        exif = at;
      } else if (RawProfile.isIn(typeOf(at), bytes, at + 8, length)) {
        profile = at;
      } else if (has(at + 4, ascii("tRNS"))
          && at > PNG_COLOUR_TYPE
          && (bytes[PNG_COLOUR_TYPE] & PNG_ALPHA) != 0) {
        hide(original, at + 6, 'X');
      }
      at += 12 + length;
    }
    if (exif >= 0) {
      readExif(bytes, exif + 8);
    } else if (profile >= 0) {
      readExif(RawProfile.read(typeOf(profile), bytes, profile + 8, in.getInt(profile)), 0);
    }
  }

  private String typeOf(int chunk) {
    return new String(bytes, chunk + 4, 4, StandardCharsets.US_ASCII);
  }

  /** Looks through the first TIFF directory. A damaged one gives no orientation, as in viewers. */
  private void readExif(byte[] source, int from) {
    // Some writers put JPEG's marker before it in a PNG too.
    int start = has(source, from, EXIF) ? from + EXIF.length : from;
    if (source.length - start < 8) {
      return;
    }
    ByteBuffer tiff = ByteBuffer.wrap(source).slice(start, source.length - start);
    tiff.order(tiff.get(0) == 'I' ? ByteOrder.LITTLE_ENDIAN : ByteOrder.BIG_ENDIAN);
    int directory = tiff.getInt(4);
    if (directory < 0 || directory > tiff.limit() - 2) {
      return;
    }
    int entries = Math.min(tiff.getShort(directory), (tiff.limit() - directory - 2) / 12);
    for (int i = 0; i < entries; i++) {
      int entry = directory + 2 + 12 * i;
      int value = tiff.getShort(entry + 8);
      if (tiff.getShort(entry) == ORIENTATION_TAG && value >= 1 && value <= 8) {
        orientation = value;
      }
    }
  }

  private boolean has(int at, byte[] expected) {
    return has(bytes, at, expected);
  }

  private static boolean has(byte[] source, int at, byte[] expected) {
    return at + expected.length <= source.length
        && Arrays.equals(source, at, at + expected.length, expected, 0, expected.length);
  }

  private static byte[] ascii(String text) {
    return text.getBytes(StandardCharsets.US_ASCII);
  }
}
