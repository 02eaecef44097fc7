package io.sparktensor.internal.table;

import org.roaringbitmap.RoaringBitmap;

/**
 * An immutable set of a file's or a block's rows. It wraps a Roaring bitmap, so that tables which
 * keep all their rows are read without that library.
 */
public final class RowSet {
  private final RoaringBitmap rows;
  private final int size;

  /** Takes a bitmap that nothing changes afterwards. */
  RowSet(RoaringBitmap rows) {
    this.rows = rows;
    this.size = rows.getCardinality();
  }

  public int size() {
    return size;
  }

  /** Returns the last row, or -1 for an empty set. */
  long last() {
    return rows.isEmpty() ? -1 : Integer.toUnsignedLong(rows.last());
  }

  /** Returns which of {@code count} rows from {@code first} on it lacks, numbered from 0. */
  RowSet complement(long first, int count) {
    RoaringBitmap range = new RoaringBitmap();
    range.add(first, first + count);
    range.andNot(rows);
    RoaringBitmap others = RoaringBitmap.addOffset(range, -first);
    others.runOptimize();
    return new RowSet(others);
  }
}
