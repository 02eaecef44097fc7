package io.sparktensor.internal.block;

import java.util.Arrays;

/** Sorts keys that are spread evenly, as hashes are, in linear time. It reuses its arrays. */
final class KeySorter {
  private long[] given = new long[64];
  private long[] keys = {};
  private int[] order = {};
  private int[] starts = {};
  private int size;

  void add(long key) {
    if (size == given.length) {
      given = Arrays.copyOf(given, 2 * size);
    }
    given[size++] = key;
  }

  void clear() {
    size = 0;
  }

  int size() {
    return size;
  }

  /** Returns the key at a position of the sorted order. */
  long key(int position) {
    return keys[position];
  }

  /** Returns, for each position of the sorted order, how many keys were added before its own. */
  int[] order() {
    return order;
  }

  /**
   * Deals the keys into about as many bins, and sorts by insertion. Equal keys keep their order.
   */
  void sort() {
    if (size == 0) {
      return;
    }
    long least = Long.MAX_VALUE;
    long most = Long.MIN_VALUE;
    for (int i = 0; i < size; i++) {
      least = Math.min(least, given[i]);
      most = Math.max(most, given[i]);
    }
    int bits = Integer.SIZE - Integer.numberOfLeadingZeros(size);
    int shift = Math.max(0, Long.SIZE - Long.numberOfLeadingZeros(most - least) - bits);
    deal(least, shift, (int) ((most - least) >>> shift) + 1);
    for (int i = 1; i < size; i++) {
      long key = keys[i];
      int index = order[i];
      int at = i;
      for (; at > 0 && keys[at - 1] > key; at--) {
        keys[at] = keys[at - 1];
        order[at] = order[at - 1];
      }
      keys[at] = key;
      order[at] = index;
    }
  }

  private void deal(long least, int shift, int bins) {
    if (keys.length < size) {
      keys = new long[given.length];
      order = new int[given.length];
      starts = new int[2 * given.length + 1];
    }
    Arrays.fill(starts, 0, bins + 1, 0);
    for (int i = 0; i < size; i++) {
      starts[(int) ((given[i] - least) >>> shift) + 1]++;
    }
    for (int bin = 1; bin < bins; bin++) {
      starts[bin] += starts[bin - 1];
    }
    for (int i = 0; i < size; i++) {
      int at = starts[(int) ((given[i] - least) >>> shift)]++;
      keys[at] = given[i];
      order[at] = i;
    }
  }
}
