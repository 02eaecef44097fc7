package io.sparktensor.internal.block;

import static java.util.Objects.requireNonNull;

import java.nio.ByteBuffer;

/**
 * Copies some values from all over one column. Each step is a short loop of its own, so that its
 * cache misses overlap. In one loop, every row would wait for memory in turn.
 */
final class ScatteredValues {
  /** So many short values stay in the processor's cache between the steps. */
  static final int MOST = 256;

  private static final int CACHE_LINE = 64;

  private final int[] starts = new int[MOST];
  private final int[] ends = new int[MOST];
  private final int[] files = new int[MOST];
  private int size;

  @SuppressWarnings("UnusedVariable") // It keeps the compiler from dropping the reads.
  private int fetched;

  /** Locates up to {@link #MOST} rows of a column that has data, and returns their bytes. */
  long find(BlockColumn source, int[] rows, int from, int to) {
    size = to - from;
    int width = source.layout.width;
    if (!source.layout.hasOffsets()) {
      for (int i = 0; i < size; i++) {
        starts[i] = rows[from + i] * width;
        ends[i] = starts[i] + width;
      }
      return (long) size * width;
    }
    ByteBuffer offsets = source.offsets;
    long bytes = 0;
    for (int i = 0; i < size; i++) {
      starts[i] = offsets.getInt(rows[from + i] * width);
      ends[i] = offsets.getInt(rows[from + i] * width + width);
      bytes += ends[i] - starts[i];
    }
    return bytes;
  }

  void copy(BlockColumn source, ByteBuffer target, int at) {
    ByteBuffer data = source.data;
    int width = source.layout.hasOffsets() ? 0 : source.layout.width;
    if (width == Long.BYTES) {
      for (int i = 0; i < size; i++) {
        target.putLong(at + i * Long.BYTES, data.getLong(starts[i]));
      }
    } else if (width == Integer.BYTES) {
      for (int i = 0; i < size; i++) {
        target.putInt(at + i * Integer.BYTES, data.getInt(starts[i]));
      }
    } else if (data.capacity() > 0) {
      fetch(data);
      for (int i = 0; i < size; i++) {
        target.put(at, data, starts[i], ends[i] - starts[i]);
        at += ends[i] - starts[i];
      }
    }
  }

  /** Copies up to {@link #MOST} rows of a column whose tensors lie in {@link LinkedFiles}. */
  void copyLinked(BlockColumn source, int[] rows, int from, int to, ByteBuffer target, int at) {
    ByteBuffer[] contents = requireNonNull(source.layout.files).contents;
    int width = source.layout.rowBytes;
    size = to - from;
    for (int i = 0; i < size; i++) {
      long place = source.data.getLong(rows[from + i] * Long.BYTES);
      starts[i] = (int) place;
      files[i] = (int) (place >>> Integer.SIZE);
    }
    int sum = 0;
    for (int i = 0; i < size; i++) {
      sum += sample(contents[files[i]], starts[i], starts[i] + width - 1);
    }
    fetched = sum;
    for (int i = 0; i < size; i++) {
      target.put(at + i * width, contents[files[i]], starts[i], width);
    }
  }

  /** Reads a few bytes of each value, to bring it into the cache. */
  private void fetch(ByteBuffer data) {
    int sum = 0;
    for (int i = 0; i < size; i++) {
      sum += sample(data, starts[i], Math.max(0, ends[i] - 1));
    }
    fetched = sum;
  }

  private static int sample(ByteBuffer data, int first, int last) {
    return data.get(Math.min(last, first))
        + data.get(Math.min(last, first + CACHE_LINE))
        + data.get(Math.min(last, first + 2 * CACHE_LINE))
        + data.get(last);
  }

  /** Writes the offset at which each value ends, if the first starts at {@code start}. */
  void putEnds(ByteBuffer offsets, int at, int width, int start) {
    int end = start;
    for (int i = 0; i < size; i++) {
      end += ends[i] - starts[i];
      if (width == Long.BYTES) {
        offsets.putLong(at + i * Long.BYTES, end);
      } else {
        offsets.putInt(at + i * Integer.BYTES, end);
      }
    }
  }
}
