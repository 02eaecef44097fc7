package io.sparktensor.internal.block;

import io.sparktensor.internal.memory.BufferPool;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Reads the rows of a bucket in the exchange's order, from blocks that consist of sorted runs.
 *
 * <p>It takes one slice of the hash's range at a time from every run, and sorts that. So it reads
 * each run from its start to its end, and its memory does not grow with the rows.
 */
public final class RunMerger {
  /** About how many rows a slice has, unless there are so many runs that most would give none. */
  private static final int SLICE_ROWS = 16384;

  private final long key;
  private final List<Run> runs = new ArrayList<>();
  private final SortedRows slice;

  /** The width of a slice, unsigned. */
  private final long step;

  private long least = Long.MAX_VALUE;
  private long most = Long.MIN_VALUE;
  private long unread;
  private int next;

  private static final class Run {
    final Block block;
    final ByteBuffer ids;
    int next;
    int end;

    Run(Block block, ByteBuffer ids, int start) {
      this.block = block;
      this.ids = ids;
      this.next = start;
    }
  }

  /** The blocks may come in any order. They must last until all rows are read. */
  public RunMerger(
      List<Block> blocks, Exchange exchange, BlockSchema schema, @Nullable BufferPool pool) {
    this.key = exchange.key();
    this.slice = new SortedRows(schema, pool);
    blocks.forEach(this::findRuns);
    long slices = 1 + unread / Math.max(SLICE_ROWS, 4L * runs.size());
    this.step = Long.divideUnsigned(most - least, slices);
  }

  private void findRuns(Block block) {
    ByteBuffer ids = block.metadataBuffer(MetadataColumn.ID);
    int rows = block.rows();
    int row = 0;
    while (row < rows) {
      Run run = new Run(block, ids, row);
      long last = hash(ids, row++);
      least = Math.min(least, last);
      for (; row < rows && hash(ids, row) >= last; row++) {
        last = hash(ids, row);
      }
      most = Math.max(most, last);
      run.end = row;
      runs.add(run);
    }
    unread += rows;
  }

  private long hash(ByteBuffer ids, int row) {
    return SeededHash.of(key, ids.getLong(row * Long.BYTES));
  }

  /**
   * Adds up to {@code rows} rows, and none after the one with which the block has {@code bytes}
   * bytes. Returns whether any are left.
   */
  public boolean read(BlockBuilder block, int rows, long bytes) {
    while (next == slice.size() && unread > 0) {
      nextSlice();
    }
    int from = next;
    int end = Math.min(slice.size(), from + rows);
    // Only half, since a row may take more room in the new block's layout.
    long room = (bytes - block.bytes()) / 2;
    while (next < end) {
      room -= slice.bytes(next);
      if (room < 0 && next > from) {
        break;
      }
      next++;
    }
    slice.copy(from, next, block);
    unread -= next - from;
    if (unread == 0) {
      slice.clear();
      next = 0;
    }
    return unread > 0;
  }

  private void nextSlice() {
    long last = Long.compareUnsigned(most - least, step) <= 0 ? most : least + step;
    slice.clear();
    next = 0;
    for (Run run : runs) {
      int from = run.next;
      for (; run.next < run.end; run.next++) {
        long hash = hash(run.ids, run.next);
        if (hash > last) {
          break;
        }
        slice.addKey(hash);
      }
      slice.addRows(run.block, from, run.next);
    }
    slice.sort();
    least = last + 1;
  }
}
