package io.sparktensor.internal.preprocess;

import java.io.Serializable;
import java.util.AbstractList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A list of category names with a constant-time {@code indexOf}. Every task has its own copy of up
 * to a million names, so they share one string: as objects in a map, each would take a hundred
 * bytes more.
 */
final class Categories extends AbstractList<String> implements Serializable {
  private final String joined;
  private final int[] starts;

  /** A hash table with linear probing, at most half full. A slot has a position plus one, or 0. */
  private final int[] slots;

  Categories(List<String> names) {
    joined = String.join("", names);
    starts = new int[names.size() + 1];
    slots = new int[Integer.highestOneBit(names.size() + 1) * 4];
    for (int i = 0; i < names.size(); i++) {
      starts[i + 1] = starts[i] + names.get(i).length();
      slots[slotOf(names.get(i))] = i + 1;
    }
  }

  @Override
  public String get(int index) {
    return joined.substring(starts[index], starts[index + 1]);
  }

  @Override
  public int size() {
    return starts.length - 1;
  }

  @Override
  public int indexOf(@Nullable Object name) {
    return name instanceof String text ? slots[slotOf(text)] - 1 : -1;
  }

  /** Returns the slot that has the name, or the free one where it belongs. */
  private int slotOf(String name) {
    // The hashes of similar names are neighbours, and the multiplication scatters them.
    int slot = (name.hashCode() * 0x9E3779B9) >>> (Integer.numberOfLeadingZeros(slots.length) + 1);
    while (slots[slot] != 0 && !isAt(slots[slot] - 1, name)) {
      slot = (slot + 1) % slots.length;
    }
    return slot;
  }

  private boolean isAt(int index, String name) {
    return starts[index + 1] - starts[index] == name.length()
        && joined.startsWith(name, starts[index]);
  }
}
