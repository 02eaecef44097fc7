package io.sparktensor.internal.table;

import java.nio.LongBuffer;
import org.roaringbitmap.ContainerPointer;
import org.roaringbitmap.RoaringBitmap;
import org.roaringbitmap.RoaringBitmapWriter;

/**
 * An immutable set of a file's or a block's rows. It wraps a Roaring bitmap, so that tables which
 * keep all their rows are read without that library.
 */
public final class RowSet {
  /** One of a bitmap's containers covers 2^16 rows. */
  private static final int CONTAINER_BITS = 16;

  private final RoaringBitmap rows;
  private final int size;

  /** Takes a bitmap that nothing changes afterwards. */
  RowSet(RoaringBitmap rows) {
    this.rows = rows;
    this.size = rows.getCardinality();
  }

  /** Collects rows in ascending order. */
  public static final class Builder {
    private final RoaringBitmapWriter<RoaringBitmap> writer = RoaringBitmapWriter.writer().get();

    public void add(int row) {
      writer.add(row);
    }

    public RowSet build() {
      return new RowSet(writer.get());
    }
  }

  public int size() {
    return size;
  }

  /** Returns the row that has {@code position} others before it. */
  public int row(int position) {
    return rows.select(position);
  }

  public int[] toArray() {
    return rows.toArray();
  }

  /** Prepares {@code count} positions from {@code first} on for many lookups. */
  public RowLookup lookup(int first, int count) {
    int low = row(first);
    int high = row(first + count - 1);
    int firstWord = low / Long.SIZE;
    long[] words = new long[high / Long.SIZE - firstWord + 1];
    for (ContainerPointer at = rows.getContainerPointer();
        at.getContainer() != null && at.key() <= high >> CONTAINER_BITS;
        at.advance()) {
      if (at.key() >= low >> CONTAINER_BITS) {
        LongBuffer own = at.getContainer().toBitmapContainer().toLongBuffer();
        int start = at.key() * own.limit() - firstWord;
        int from = Math.max(0, start);
        own.get(from - start, words, from, Math.min(words.length, start + own.limit()) - from);
      }
    }
    words[0] &= -1L << (low % Long.SIZE);
    return new RowLookup(firstWord * Long.SIZE, words);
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
