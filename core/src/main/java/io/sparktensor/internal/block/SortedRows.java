package io.sparktensor.internal.block;

import io.sparktensor.internal.memory.BufferPool;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Some megabytes of rows from many blocks, in the order of their keys. Short rows are first joined
 * into one block. That reads memory in order, and then picking them from the processor's cache is
 * several times as fast as picking them where they lie.
 */
final class SortedRows {
  private static final int SHORT_ROW = 1024;

  /** More rows than fit in a cache stay where they lie. A merge of very many runs gives so many. */
  private static final long MOST_JOINED_BYTES = 24 << 20;

  private final BlockBuilder joiner;
  private final List<Range> ranges = new ArrayList<>();
  private final KeySorter keys = new KeySorter();

  /** The number of rows before each range. */
  private long[] starts = {};

  private @Nullable Block joined;

  private record Range(Block block, int from, int to) {}

  SortedRows(BlockSchema schema, @Nullable BufferPool pool) {
    this.joiner = new BlockBuilder(schema, pool);
  }

  /** Adds the next row's key. */
  void addKey(long key) {
    keys.add(key);
  }

  /** Adds the rows whose keys were added last. The block must last until {@link #clear}. */
  void addRows(Block block, int from, int to) {
    if (from < to) {
      ranges.add(new Range(block, from, to));
    }
  }

  void sort() {
    keys.sort();
    starts = new long[ranges.size() + 1];
    long bytes = 0;
    for (int i = 0; i < ranges.size(); i++) {
      Range range = ranges.get(i);
      starts[i + 1] = starts[i] + range.to() - range.from();
      bytes += range.block().bytes(range.from(), range.to());
    }
    if (bytes < Math.min((long) SHORT_ROW * size(), MOST_JOINED_BYTES)) {
      // With room to spare for rows that vary, and for the metadata columns.
      joiner.expect(
          size() + size() / 8,
          2 * bytes + (long) size() * MetadataColumn.values().length * Long.BYTES);
      ranges.forEach(range -> joiner.add(range.block(), range.from(), range.to()));
      joined = joiner.finish();
    }
  }

  int size() {
    return keys.size();
  }

  long key(int position) {
    return keys.key(position);
  }

  /** Returns the bytes of the row at a position. */
  long bytes(int position) {
    int index = keys.order()[position];
    if (joined != null) {
      return joined.bytes(index);
    }
    int range = rangeOf(index);
    return ranges.get(range).block().bytes(rowIn(range, index));
  }

  /** Copies the rows from one position up to another. */
  void copy(int from, int to, BlockBuilder into) {
    if (joined != null) {
      into.add(joined, keys.order(), from, to);
      return;
    }
    for (int position = from; position < to; position++) {
      int index = keys.order()[position];
      int range = rangeOf(index);
      int row = rowIn(range, index);
      into.add(ranges.get(range).block(), row, row + 1);
    }
  }

  private int rangeOf(int index) {
    return Offsets.floor(starts, ranges.size(), index);
  }

  private int rowIn(int range, int index) {
    return ranges.get(range).from() + index - (int) starts[range];
  }

  /** Forgets all rows, and frees their copy. */
  void clear() {
    keys.clear();
    ranges.clear();
    if (joined != null) {
      joined.release();
      joined = null;
    }
  }
}
