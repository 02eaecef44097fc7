package io.sparktensor.internal.image;

/**
 * Arrays that a thread uses again for each image, since fresh ones would miss the cache. Each is at
 * least as large as was asked, holds anything, and lasts until the thread's next call for it.
 */
final class Scratch {
  private static final int MAX_KEPT_BYTES = 1 << 20;
  private static final ThreadLocal<Scratch> OWN = ThreadLocal.withInitial(Scratch::new);

  private byte[] strip = new byte[0];
  private final int[][][] matrices = new int[2][1][0];

  private Scratch() {}

  static byte[] strip(int size) {
    Scratch own = OWN.get();
    if (size > MAX_KEPT_BYTES) {
      return new byte[size];
    }
    if (own.strip.length < size) {
      own.strip = new byte[size];
    }
    return own.strip;
  }

  static int[][] rows(int count, int length) {
    return matrix(0, count, length);
  }

  static int[][] columns(int count, int length) {
    return matrix(1, count, length);
  }

  private static int[][] matrix(int which, int count, int length) {
    int[][][] kept = OWN.get().matrices;
    if (kept[which].length >= count && kept[which][0].length >= length) {
      return kept[which];
    }
    int mostCount = Math.max(count, kept[which].length);
    int mostLength = Math.max(length, kept[which][0].length);
    if ((long) mostCount * mostLength * Integer.BYTES > MAX_KEPT_BYTES) {
      return new int[count][length];
    }
    kept[which] = new int[mostCount][mostLength];
    return kept[which];
  }
}
