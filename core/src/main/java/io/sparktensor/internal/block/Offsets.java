package io.sparktensor.internal.block;

/** Finds which of some ranges, laid end to end, a number is in. */
public final class Offsets {
  private Offsets() {}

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
