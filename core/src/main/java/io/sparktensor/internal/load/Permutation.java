package io.sparktensor.internal.load;

import java.util.Arrays;
import java.util.function.LongUnaryOperator;

/**
 * A seeded permutation of 0 to {@code size - 1} that takes no memory: a Feistel network over the
 * next even power of two, applied again until it lands in range.
 */
final class Permutation implements LongUnaryOperator {
  private static final int ROUNDS = 6;

  /** Narrower halves would leave small shards with few of their possible orders. */
  private static final int MIN_HALF_BITS = 4;

  private final long size;
  private final int halfBits;
  private final long[] keys = new long[ROUNDS];

  Permutation(long size, long seed) {
    this.size = size;
    this.halfBits = Math.max(MIN_HALF_BITS, (Long.SIZE + 1 - Long.numberOfLeadingZeros(size)) / 2);
    Arrays.setAll(keys, round -> Mix.of(seed, round));
  }

  @Override
  public long applyAsLong(long index) {
    long mask = (1L << halfBits) - 1;
    long value = index;
    do {
      long left = value >>> halfBits;
      long right = value & mask;
      for (long key : keys) {
        long mixed = left ^ (Mix.scramble(key + right) & mask);
        left = right;
        right = mixed;
      }
      value = left << halfBits | right;
    } while (value >= size);
    return value;
  }
}
