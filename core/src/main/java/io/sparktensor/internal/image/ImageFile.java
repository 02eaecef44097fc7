package io.sparktensor.internal.image;

import io.sparktensor.internal.tensor.TensorView;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Set;
import java.util.zip.CRC32;

/** Parses an image file's header and metadata, since ImageIO ignores EXIF and checksums. */
final class ImageFile {
  /** The same limit as Pillow's. A few bytes can claim any size. */
  private static final long MAX_PIXELS = 180_000_000;

  private static final byte[] JPEG = HexFormat.of().parseHex("ffd8ff");
  private static final byte[] PNG = HexFormat.of().parseHex("89504e470d0a1a0a");
  private static final int APP0 = 0xE0;
  private static final int APP1 = 0xE1;
  private static final int APP2 = 0xE2;
  private static final int APP14 = 0xEE;
  private static final int ADOBE_TRANSFORM = 15;
  private static final Set<Integer> START_OF_FRAME = Set.of(0xC0, 0xC1, 0xC2);
  private static final int PROGRESSIVE = 0xC2;
  private static final int START_OF_SCAN = 0xDA;
  private static final int UNKNOWN_SEGMENT = 0xEF;
  private static final int PNG_COLOUR_TYPE = 25;
  private static final int PNG_ALPHA = 4;
  private static final int PNG_PALETTE = 3;
  private static final int PNG_DEPTH = 24;
  private static final List<String> TIFFS = List.of("II*\0", "MM\0*", "II+\0", "MM\0+");
  private static final int PHOTOMETRIC_TAG = 0x106;
  private static final Set<Integer> LAB_COLOURS = Set.of(8, 9, 10);
  private static final int WEBP_PROFILE = 0x20;
  private static final int WEBP_ALPHA = 0x10;

  /** A file's format, which is detected from its first bytes, since names often lie. */
  enum Format {
    JPEG,
    PNG,
    WEBP,
    TIFF,
    GIF,
    BMP
  }

  final Format format;

  // As the header of a JPEG, a GIF or an extended WebP has them, and else 0. Only a JPEG has
  // channels.
  int height;
  int width;
  int channels;

  /** Where a JPEG has its height, or 0 if it is progressive. */
  int heightAt;

  /** Whether a JPEG with four channels has its first three as YCbCr. */
  boolean isYcck;

  /**
   * The file to decode. Its colour profile, and parts that libjpeg or libpng ignore, are hidden.
   */
  byte[] bytes;

  int orientation = 1;

  /** Where the first frame of an animated WebP lies in its picture. */
  int frameLeft;

  int frameTop;
  boolean hasAlpha;

  /** The transparent level of a grey PNG of under 8 bits, which the JDK misreads; else -1. */
  int transparentLevel = -1;

  /** With {@code indices}, a PNG's transparency is hidden, so that no channel is added for it. */
  ImageFile(byte[] file, boolean indices) throws IOException {
    bytes = file;
    if (has(0, JPEG)) {
      format = Format.JPEG;
      readSegments(file);
    } else if (has(0, PNG)) {
      format = Format.PNG;
      readChunks(file, indices);
    } else if (has(0, ascii("RIFF")) && has(8, ascii("WEBP"))) {
      format = Format.WEBP;
      readRiff(file);
    } else if (TIFFS.stream().anyMatch(start -> has(0, ascii(start)))) {
      format = Format.TIFF;
      orientation = Exif.orientation(file);
      if (LAB_COLOURS.contains(Exif.number(file, PHOTOMETRIC_TAG))) {
        throw new IOException("its colours are no RGB, grey or CMYK");
      }
    } else if (has(0, ascii("GIF8")) && file.length > 10) {
      format = Format.GIF;
      width = Short.toUnsignedInt(TensorView.wrap(file).getShort(6));
      height = Short.toUnsignedInt(TensorView.wrap(file).getShort(8));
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

  private void readRiff(byte[] original) throws IOException {
    ByteBuffer in = TensorView.wrap(original);
    long end = 8 + Integer.toUnsignedLong(in.getInt(4));
    if (end > bytes.length) {
      throw new IOException("it is cut short");
    }
    Set<String> seen = new HashSet<>();
    long next = 12;
    while (next + 8 <= end) {
      int at = (int) next;
      long length = Integer.toUnsignedLong(in.getInt(at + 4));
      String type = new String(original, at, 4, StandardCharsets.US_ASCII);
      boolean first = seen.add(type);
      boolean hasHeader = at + 18 <= end;
      if (type.equals("ICCP")) {
        hide(original, at, 'Q');
      } else if (first && type.equals("EXIF")) {
        orientation = Exif.orientation(part(at + 8, length));
      } else if (first && hasHeader && type.equals("VP8X")) {
        hasAlpha = (original[at + 8] & WEBP_ALPHA) != 0;
        width = 1 + (in.getInt(at + 11) >>> Byte.SIZE);
        height = 1 + (in.getInt(at + 14) >>> Byte.SIZE);
        hide(original, at + 8, original[at + 8] & ~WEBP_PROFILE);
      } else if (first && hasHeader && type.equals("ANMF")) {
        frameLeft = 2 * (in.getInt(at + 7) >>> Byte.SIZE);
        frameTop = 2 * (in.getInt(at + 10) >>> Byte.SIZE);
      }
      next += 8 + length + length % 2;
    }
  }

  private void readSegments(byte[] original) {
    ByteBuffer in = ByteBuffer.wrap(original);
    int at = 2;
    int adobe = -1;
    boolean jfif = false;
    // EXIF may go on in later segments, and only its first directory counts.
    ByteArrayOutputStream exif = new ByteArrayOutputStream();
    while (at + 4 <= bytes.length) {
      int marker = Short.toUnsignedInt(in.getShort(at)) - 0xFF00;
      if (marker <= 0 || marker == 0xFF) {
        at++; // Padding, which decoders skip too.
        continue;
      }
      if (marker == START_OF_SCAN) {
        isYcck = adobe >= 0 && adobe + ADOBE_TRANSFORM < at && bytes[adobe + ADOBE_TRANSFORM] != 0;
        // To libjpeg, JFIF means YCbCr whatever Adobe's segment says.
        if (jfif && channels == 3 && adobe >= 0) {
          hide(original, adobe + 1, UNKNOWN_SEGMENT);
        }
        break;
      }
      int length = Short.toUnsignedInt(in.getShort(at + 2));
      jfif |= marker == APP0 && has(at + 4, ascii("JFIF\0"));
      if (START_OF_FRAME.contains(marker) && at + 10 <= bytes.length) {
        height = Short.toUnsignedInt(in.getShort(at + 5));
        width = Short.toUnsignedInt(in.getShort(at + 7));
        heightAt = marker == PROGRESSIVE ? 0 : at + 5;
        channels = height == 0 || width == 0 ? 0 : bytes[at + 9];
      }
      adobe = marker == APP14 && has(at + 4, ascii("Adobe")) ? at : adobe;
      if (marker == APP1 && has(at + 4, Exif.MARKER)) {
        exif.writeBytes(part(at + 10, length - 8));
      } else if (marker == APP2 && has(at + 4, ascii("ICC_PROFILE"))) {
        hide(original, at + 1, UNKNOWN_SEGMENT);
      }
      at += 2 + length;
    }
    orientation = Exif.orientation(exif.toByteArray());
  }

  /** Changes a byte of a part's type to one that means nothing, so that decoders skip the part. */
  private void hide(byte[] original, int at, int value) {
    bytes = bytes == original ? original.clone() : bytes;
    bytes[at] = (byte) value;
  }

  private void readChunks(byte[] original, boolean indices) throws IOException {
    ByteBuffer in = ByteBuffer.wrap(bytes);
    int at = PNG.length;
    int exif = -1;
    int profile = -1;
    boolean afterPixels = false;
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
      } else if (RawProfile.isIn(typeOf(original, at), bytes, at + 8, length)) {
        profile = at;
      }
      int colours = at > PNG_COLOUR_TYPE ? bytes[PNG_COLOUR_TYPE] : -1;
      if (has(at + 4, ascii("tRNS"))) {
        boolean shallow = colours == 0 && bytes[PNG_DEPTH] < Byte.SIZE && length == 2;
        if (shallow && !afterPixels) {
          transparentLevel = Short.toUnsignedInt(in.getShort(at + 8));
        }
        if (shallow || indices || afterPixels || (colours & PNG_ALPHA) != 0) {
          hide(original, at + 5, 'q');
        }
      } else if (colours == PNG_PALETTE && bytes[at + 4] >= 'a') {
        // Beside a palette, the JDK parses every chunk that it knows, and fails on a damaged one.
        hide(original, at + 5, 'q');
      }
      afterPixels |= has(at + 4, ascii("IDAT"));
      at += 12 + length;
    }
    if (exif >= 0) {
      orientation = Exif.orientation(part(exif + 8, in.getInt(exif)));
    } else if (profile >= 0) {
      orientation =
          Exif.orientation(
              RawProfile.read(typeOf(original, profile), bytes, profile + 8, in.getInt(profile)));
    }
  }

  private static String typeOf(byte[] file, int chunk) {
    return new String(file, chunk + 4, 4, StandardCharsets.US_ASCII);
  }

  /** Returns a copy of some bytes, as far as the file has them. */
  private byte[] part(long from, long length) {
    return Arrays.copyOfRange(
        bytes, (int) from, (int) Math.min(bytes.length, from + Math.max(0, length)));
  }

  private boolean has(int at, byte[] expected) {
    return at + expected.length <= bytes.length
        && Arrays.equals(bytes, at, at + expected.length, expected, 0, expected.length);
  }

  private static byte[] ascii(String text) {
    return text.getBytes(StandardCharsets.US_ASCII);
  }
}
