package io.sparktensor.internal.image;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** Reads tags of a TIFF, or of EXIF, which has the same layout. */
final class Exif {
  /** The marker before EXIF in a JPEG. Some writers repeat it, or put it in other formats too. */
  static final byte[] MARKER = "Exif\0\0".getBytes(StandardCharsets.US_ASCII);

  private static final int ORIENTATION_TAG = 0x112;
  private static final int SHORT = 3;
  private static final int LONG = 4;
  private static final int BIG_TIFF = 43;

  private Exif() {}

  /** A damaged directory gives 1, which is upright, as in viewers. */
  static int orientation(byte[] exif) {
    int value = number(exif, ORIENTATION_TAG);
    return value >= 1 && value <= 8 ? value : 1;
  }

  /** Returns the value of a tag in the first directory, or -1. */
  static int number(byte[] exif, int tag) {
    int start = 0;
    while (start + MARKER.length <= exif.length
        && Arrays.equals(exif, start, start + MARKER.length, MARKER, 0, MARKER.length)) {
      start += MARKER.length;
    }
    if (exif.length - start < 16) {
      return -1;
    }
    ByteBuffer tiff = ByteBuffer.wrap(exif).slice(start, exif.length - start);
    tiff.order(tiff.get(0) == 'I' ? ByteOrder.LITTLE_ENDIAN : ByteOrder.BIG_ENDIAN);
    // BigTIFF has offsets and counts of 64 bits.
    boolean big = tiff.getShort(2) == BIG_TIFF;
    int entryBytes = big ? 20 : 12;
    long directory = big ? tiff.getLong(8) : tiff.getInt(4);
    if (directory < 0 || directory > tiff.limit() - entryBytes) {
      return -1;
    }
    int at = (int) directory;
    long entries = big ? tiff.getLong(at) : Short.toUnsignedInt(tiff.getShort(at));
    int value = -1;
    for (at += big ? 8 : 2; entries-- > 0 && at <= tiff.limit() - entryBytes; at += entryBytes) {
      int type = tiff.getShort(at + 2);
      int place = at + (big ? 12 : 8);
      if (tiff.getShort(at) == tag && (type == SHORT || type == LONG)) {
        value = type == SHORT ? tiff.getShort(place) : tiff.getInt(place);
      }
    }
    return value;
  }
}
