package io.sparktensor.internal.block;

/** The start offsets of ranges that are laid end to end. */
public final class Offsets {
  private Offsets() {}

  /** Returns where each range starts, and then where the last one ends. */
  public static long[] of(long[] lengths) {
    long[] offsets = new long[lengths.length + 1];
    for (int i = 0; i < lengths.length; i++) {
      offsets[i + 1] = offsets[i] + lengths[i];
    }
    return offsets;
  }

  /**
   * Returns the last of the first {@code count} starts that is at most the number. It has no branch
   * to mispredict, since rows come at random.
   */
  public static int floor(long[] starts, int count, long number) {
    int found = 0;
    for (int left = count; left > 1; left -= left >>> 1) {
      int middle = found + (left >>> 1);
      found += (left >>> 1) & (int) ((starts[middle] - 1 - number) >> (Long.SIZE - 1));
    }
    return found;
  }
}
