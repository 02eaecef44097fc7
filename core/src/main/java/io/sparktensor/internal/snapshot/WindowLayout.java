package io.sparktensor.internal.snapshot;

import java.util.List;

/**
 * Which rows each window of an epoch has. Stored states replay it, and Python's {@code
 * _window_layout.py} is the same, so it must never change.
 */
interface WindowLayout {
  /** Neighbouring rows of the block in some slot of the permuted blocks. */
  record Stripe(int slot, long first, long length) {}

  /** Returns the first position of each window, and then the number of rows. */
  long[] edges();

  /** Returns a window's stripes, in the order of the slots and rows. None is empty. */
  List<Stripe> stripes(int window);

  /** Returns the sum before each number, and then that of all. */
  static long[] offsets(long[] numbers) {
    long[] offsets = new long[numbers.length + 1];
    for (int i = 0; i < numbers.length; i++) {
      offsets[i + 1] = offsets[i] + numbers[i];
    }
    return offsets;
  }
}
