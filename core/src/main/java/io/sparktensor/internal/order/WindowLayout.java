package io.sparktensor.internal.order;

import java.util.List;

/**
 * Which rows each window of an epoch has. Stored states replay it, and Python's {@code
 * _window_layout.py} is the same, so it must never change.
 */
public interface WindowLayout {
  /** Neighbouring rows of the block in some slot of the permuted blocks. */
  record Stripe(int slot, long first, long length) {}

  /** Returns the first position of each window, and then the number of rows. */
  long[] edges();

  /** Returns a window's stripes, in the order of the slots and rows. None is empty. */
  List<Stripe> stripes(int window);
}
