package io.sparktensor.internal.image;

import java.util.zip.CRC32;

/**
 * Tells the JPEGs that this process has decoded to their end with no warning. Python has the same.
 *
 * <p>Damage anywhere in a JPEG shows only where its data ends too soon or too late. So a decoder
 * may skip what a crop leaves out only in a file that is known to be intact, or the crop would
 * decide whether the file is refused.
 */
final class Fingerprint {
  /**
   * Each file's checksum, at a place that also depends on its length. Files that share a place
   * replace each other. Those, and any whose entry another thread has yet to see, are decoded in
   * full again.
   */
  private static final int[] INTACT = new int[1 << 22];

  private final int checksum;
  private final int place;

  Fingerprint(byte[] file) {
    CRC32 sum = new CRC32();
    sum.update(file);
    checksum = (int) sum.getValue();
    place = Math.floorMod(checksum + file.length, INTACT.length);
  }

  boolean isIntact() {
    return checksum != 0 && INTACT[place] == checksum;
  }

  void markIntact() {
    INTACT[place] = checksum;
  }
}
