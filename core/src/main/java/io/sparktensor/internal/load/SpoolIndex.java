package io.sparktensor.internal.load;

import io.sparktensor.internal.tensor.View;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.function.LongUnaryOperator;

/** Where each record of a spool lies. It is a mapped file too, so that no row costs any heap. */
final class SpoolIndex implements AutoCloseable {
  // An entry's fields.
  private static final int ID = 0;
  private static final int ADDRESS = 8;
  private static final int LENGTH = 16;
  private static final int ELEMENTS = 20;
  private static final int CHECKSUM = 24;
  private static final int ENTRY = 32;

  private final SpoolFile file;
  private final int perSegment;
  private final ByteBuffer entry = View.wrap(new byte[ENTRY]);
  private long size;

  SpoolIndex(Path path, int segmentBytes) {
    this.perSegment = segmentBytes / ENTRY;
    this.file = new SpoolFile(path, perSegment * ENTRY);
  }

  void add(long id, long address, int length, int elements, long checksum) {
    file.append(
        entry
            .clear()
            .putLong(id)
            .putLong(address)
            .putInt(length)
            .putInt(elements)
            .putLong(checksum)
            .flip());
    size++;
  }

  void map() {
    file.map(FileChannel.MapMode.READ_WRITE);
  }

  long size() {
    return size;
  }

  long id(long row) {
    return segment(row).getLong(offset(row) + ID);
  }

  long address(long row) {
    return segment(row).getLong(offset(row) + ADDRESS);
  }

  int length(long row) {
    return segment(row).getInt(offset(row) + LENGTH);
  }

  int elements(long row) {
    return segment(row).getInt(offset(row) + ELEMENTS);
  }

  long checksum(long row) {
    return segment(row).getLong(offset(row) + CHECKSUM);
  }

  /** Sorts a range in place by a function of the ids: quicksort, since no library sorts a file. */
  void sort(long from, long to, LongUnaryOperator order) {
    while (to - from > 1) {
      long pivot =
          order.applyAsLong(id(from + Long.remainderUnsigned(Mix.of(from, to), to - from)));
      long left = from;
      long right = to - 1;
      while (left <= right) {
        while (order.applyAsLong(id(left)) < pivot) {
          left++;
        }
        while (order.applyAsLong(id(right)) > pivot) {
          right--;
        }
        if (left <= right) {
          swap(left++, right--);
        }
      }
      // Recursing into the smaller side alone keeps the stack shallow.
      if (right - from < to - left) {
        sort(from, right + 1, order);
        from = left;
      } else {
        sort(left, to, order);
        to = right + 1;
      }
    }
  }

  void swap(long a, long b) {
    ByteBuffer first = segment(a);
    ByteBuffer second = segment(b);
    int firstAt = offset(a);
    int secondAt = offset(b);
    for (int field = 0; field < ENTRY; field += Long.BYTES) {
      long held = first.getLong(firstAt + field);
      first.putLong(firstAt + field, second.getLong(secondAt + field));
      second.putLong(secondAt + field, held);
    }
  }

  private ByteBuffer segment(long row) {
    return file.segment(row < perSegment ? 0 : (int) (row / perSegment));
  }

  private int offset(long row) {
    return (int) (row < perSegment ? row : row % perSegment) * ENTRY;
  }

  @Override
  public void close() {
    file.close();
  }
}
