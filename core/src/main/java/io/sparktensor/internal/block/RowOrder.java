package io.sparktensor.internal.block;

import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.nio.channels.FileChannel;
import java.util.List;
import java.util.function.LongUnaryOperator;

/**
 * Puts a spool's rows in order by sorting their numbers, so that the rows themselves are written
 * only once. It is a mapped file of int64, so that no row costs any heap: pairs of a key and a row
 * while they are sorted, and then the rows alone.
 */
final class RowOrder {
  private static final int SEGMENT_BITS = 27;
  private static final int DIGIT_BITS = 8;

  /** Fewer pairs than this are sorted on the heap. */
  private static final int FEW = 1 << 15;

  /** Keys are computed in runs of this length, whose short loops the JIT compiles early. */
  private static final int RUN = 4096;

  /** The pairs of one digit that are written at once. */
  private static final int WRITE_PAIRS = 1024;

  private static final int PAIR_BYTES = 2 * Long.BYTES;

  private final LongBuffer[] segments;
  private final long[] keys = new long[FEW];
  private final long[] rows = new long[FEW];

  /** Writes a pair for each row, whose sort key is {@code key} of the row's id, and sorts them. */
  RowOrder(TempFile file, List<Block> blocks, LongUnaryOperator key) throws IOException {
    FirstDigits digits = new FirstDigits(file);
    forEachRun(blocks, key, digits::measure);
    forEachRun(blocks, key, digits::count);
    long[] starts = digits.layOut();
    forEachRun(blocks, key, digits::distribute);
    segments = map(file, starts[starts.length - 1] * PAIR_BYTES);
    sortEach(starts);
  }

  /** Takes a file that has so many bytes of rows, which are in order already. */
  RowOrder(TempFile file, long bytes) throws IOException {
    segments = map(file, bytes);
  }

  private static LongBuffer[] map(TempFile file, long bytes) throws IOException {
    return file
        .map(FileChannel.MapMode.READ_WRITE, bytes, (long) Long.BYTES << SEGMENT_BITS)
        .stream()
        .map(ByteBuffer::asLongBuffer)
        .toArray(LongBuffer[]::new);
  }

  private interface Run {
    void accept(long[] keys, int count) throws IOException;
  }

  private void forEachRun(List<Block> blocks, LongUnaryOperator key, Run action)
      throws IOException {
    for (Block block : blocks) {
      LongBuffer ids = block.metadataBuffer(MetadataColumn.ID).asLongBuffer();
      while (ids.hasRemaining()) {
        action.accept(keys, readKeys(ids, key));
      }
    }
  }

  private int readKeys(LongBuffer ids, LongUnaryOperator key) {
    int count = Math.min(RUN, ids.remaining());
    ids.get(keys, 0, count);
    for (int i = 0; i < count; i++) {
      keys[i] = key.applyAsLong(keys[i]);
    }
    return count;
  }

  /**
   * Writes the pairs grouped by their keys' first digit, which is far faster than swapping them
   * there. Each group keeps the rows' order, so the ids of one partition need no more sorting.
   */
  private static final class FirstDigits {
    private final TempFile file;
    private final long[] left = new long[1 << DIGIT_BITS];
    private final long[] next = new long[left.length];
    private final ByteBuffer[] waiting = new ByteBuffer[left.length];
    private long least = Long.MAX_VALUE;
    private long most = Long.MIN_VALUE;
    private long row;

    FirstDigits(TempFile file) {
      this.file = file;
    }

    void measure(long[] keys, int count) {
      for (int i = 0; i < count; i++) {
        least = Math.min(least, keys[i]);
        most = Math.max(most, keys[i]);
      }
    }

    void count(long[] keys, int count) {
      int shift = shiftFor(most - least, DIGIT_BITS);
      for (int i = 0; i < count; i++) {
        left[(int) ((keys[i] - least) >>> shift)]++;
      }
    }

    /** Returns the first pair of each digit, and then the number of all. */
    long[] layOut() {
      long[] starts = new long[left.length + 1];
      for (int digit = 0; digit < left.length; digit++) {
        next[digit] = starts[digit];
        starts[digit + 1] = starts[digit] + left[digit];
        waiting[digit] =
            TensorView.wrap(new byte[(int) Math.min(left[digit], WRITE_PAIRS) * PAIR_BYTES]);
      }
      return starts;
    }

    void distribute(long[] keys, int count) throws IOException {
      int shift = shiftFor(most - least, DIGIT_BITS);
      for (int i = 0; i < count; i++) {
        int digit = (int) ((keys[i] - least) >>> shift);
        ByteBuffer pairs = waiting[digit].putLong(keys[i]).putLong(row++);
        if (--left[digit] == 0 || !pairs.hasRemaining()) {
          long position = next[digit] * PAIR_BYTES;
          next[digit] += pairs.position() / PAIR_BYTES;
          file.write(pairs.flip(), position);
          pairs.clear();
        }
      }
    }
  }

  /** Returns the shift that leaves so many bits of an unsigned range. */
  private static int shiftFor(long range, int bits) {
    return Math.max(0, Long.SIZE - Long.numberOfLeadingZeros(range) - bits);
  }

  long key(long pair) {
    return get(2 * pair);
  }

  long row(long pair) {
    return get(2 * pair + 1);
  }

  void set(long pair, long key, long row) {
    put(2 * pair, key);
    put(2 * pair + 1, row);
  }

  /** Ends the sorting, and keeps some of the pairs' rows for {@link #get}. */
  void keep(long first, long count) {
    for (long i = 0; i < count; i++) {
      put(i, row(first + i));
    }
  }

  long get(long index) {
    return segments[(int) (index >>> SEGMENT_BITS)].get((int) index & ((1 << SEGMENT_BITS) - 1));
  }

  private void put(long index, long value) {
    segments[(int) (index >>> SEGMENT_BITS)].put((int) index & ((1 << SEGMENT_BITS) - 1), value);
  }

  /**
   * Sorts pairs in place, by a radix sort from the highest digit in which the keys differ. No
   * library sorts a mapped file.
   */
  void sort(long from, long to) {
    long least = Long.MAX_VALUE;
    long most = Long.MIN_VALUE;
    boolean sorted = true;
    for (long pair = from; pair < to; pair++) {
      long key = key(pair);
      sorted &= key >= most;
      least = Math.min(least, key);
      most = Math.max(most, key);
    }
    if (sorted) {
      return;
    }
    int count = (int) Math.min(to - from, FEW + 1);
    int bits = count > FEW ? DIGIT_BITS : Integer.SIZE - Integer.numberOfLeadingZeros(count);
    int shift = shiftFor(most - least, bits);
    long[] next = new long[(1 << bits) + 1];
    for (long pair = from; pair < to; pair++) {
      next[(int) ((key(pair) - least) >>> shift) + 1]++;
    }
    next[0] = from;
    for (int digit = 1; digit < next.length; digit++) {
      next[digit] += next[digit - 1];
    }
    long[] starts = next.clone();
    if (count > FEW) {
      partitionInPlace(starts, next, least, shift);
    } else {
      partitionFromHeap(from, count, next, least, shift);
    }
    sortEach(starts);
  }

  private void sortEach(long[] starts) {
    for (int digit = 1; digit < starts.length; digit++) {
      if (starts[digit] - starts[digit - 1] > DIGIT_BITS) {
        sort(starts[digit - 1], starts[digit]);
      } else {
        insertionSort(starts[digit - 1], starts[digit]);
      }
    }
  }

  private void partitionInPlace(long[] starts, long[] next, long least, int shift) {
    for (int digit = 0; digit + 1 < starts.length; digit++) {
      while (next[digit] < starts[digit + 1]) {
        // Each swap settles one pair, and none waits for the one before.
        for (long pair = next[digit]; pair < starts[digit + 1]; pair++) {
          long key = key(pair);
          long row = row(pair);
          long place = next[(int) ((key - least) >>> shift)]++;
          set(pair, key(place), row(place));
          set(place, key, row);
        }
      }
    }
  }

  private void partitionFromHeap(long from, int count, long[] next, long least, int shift) {
    for (int i = 0; i < count; i++) {
      keys[i] = key(from + i);
      rows[i] = row(from + i);
    }
    for (int i = 0; i < count; i++) {
      set(next[(int) ((keys[i] - least) >>> shift)]++, keys[i], rows[i]);
    }
  }

  private void insertionSort(long from, long to) {
    for (long pair = from + 1; pair < to; pair++) {
      long key = key(pair);
      long row = row(pair);
      long place = pair;
      for (; place > from && key(place - 1) > key; place--) {
        set(place, key(place - 1), row(place - 1));
      }
      set(place, key, row);
    }
  }
}
