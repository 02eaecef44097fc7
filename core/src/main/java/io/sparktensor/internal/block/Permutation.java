package io.sparktensor.internal.block;

import java.util.Arrays;

/**
 * A seeded permutation of 0 to {@code size - 1} that takes no memory for each number: a Feistel
 * network over the next even power of two, applied again until it lands in range.
 */
public final class Permutation {
  private static final int ROUNDS = 6;

  /** Narrower halves would leave small shards with few of their possible orders. */
  private static final int MIN_HALF_BITS = 4;

  private final long size;
  private final int halfBits;

  /** Each round's function, as a table. It has about the square root of the size in entries. */
  private final int[][] rounds = new int[ROUNDS][];

  public Permutation(long size, long seed) {
    this.size = size;
    this.halfBits = Math.max(MIN_HALF_BITS, (Long.SIZE + 1 - Long.numberOfLeadingZeros(size)) / 2);
    for (int round = 0; round < ROUNDS; round++) {
      long key = SeededHash.of(seed, round);
      rounds[round] = new int[1 << halfBits];
      Arrays.setAll(
          rounds[round], half -> (int) SeededHash.scramble(key + half) & ((1 << halfBits) - 1));
    }
  }

  /** Replaces the first numbers of an array by their images. */
  public void apply(long[] numbers, int count) {
    int[] open = new int[count];
    Arrays.setAll(open, i -> i);
    // One step for all that are still open, so that no branch depends on a number.
    while (count > 0) {
      int left = 0;
      for (int i = 0; i < count; i++) {
        int at = open[i];
        long next = step(numbers[at]);
        numbers[at] = next;
        open[left] = at;
        left += (int) ((size - 1 - next) >>> (Long.SIZE - 1));
      }
      count = left;
    }
  }

  private long step(long value) {
    int left = (int) (value >>> halfBits);
    int right = (int) value & ((1 << halfBits) - 1);
    for (int round = 0; round < ROUNDS; round += 2) {
      left ^= rounds[round][right];
      right ^= rounds[round + 1][left];
    }
    return (long) left << halfBits | right;
  }
}
