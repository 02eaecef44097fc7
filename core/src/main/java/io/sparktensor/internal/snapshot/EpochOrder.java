package io.sparktensor.internal.snapshot;

import io.sparktensor.internal.dataset.Mix;
import io.sparktensor.internal.dataset.Permutation;
import io.sparktensor.internal.dataset.Ranges;
import io.sparktensor.internal.table.StoredTable;
import java.util.List;
import java.util.stream.LongStream;

/**
 * The order of one epoch of opened data. Stored states replay it, and Python's {@code _lanes.py} is
 * the same, so it must never change.
 *
 * <p>The blocks are permuted and laid end to end. A <em>position</em> counts rows in that sequence,
 * which is cut into lanes of equal rows, and those into windows. Rows are permuted in each window.
 */
public final class EpochOrder {
  /** Small blocks count as larger, since each one in a window is a mapping. */
  private static final int MOST_BLOCKS = 4096;

  private final Settings settings;
  private final int epoch;
  private final long[] blocks;

  /** The position of each block's first row, and then the number of rows. */
  private final long[] starts;

  /** The first position of each window, and then the number of rows. */
  private final long[] edges;

  /** What a state keeps of the order. With no shuffle, windows are only what is fetched ahead. */
  public record Settings(boolean shuffled, long seed, int lanes, long windowBytes) {}

  public EpochOrder(List<StoredTable.Extent> listed, Settings settings, int epoch) {
    this.settings = settings;
    this.epoch = epoch;
    blocks = LongStream.range(0, listed.size()).toArray();
    if (settings.shuffled()) {
      new Permutation(blocks.length, Mix.of(settings.seed(), Mix.BLOCKS, epoch, 0))
          .apply(blocks, blocks.length);
    }
    starts = new long[blocks.length + 1];
    long[] weights = new long[blocks.length + 1];
    for (int i = 0; i < blocks.length; i++) {
      StoredTable.Extent block = listed.get(block(i));
      starts[i + 1] = starts[i] + block.rows();
      weights[i + 1] = weights[i] + Math.max(block.bytes(), settings.windowBytes() / MOST_BLOCKS);
    }
    LongStream.Builder firsts = LongStream.builder();
    for (int lane = 0; lane < Math.min(settings.lanes(), rows()); lane++) {
      long from = Schedule.cut(rows(), settings.lanes(), lane);
      int first = slotAt(from);
      int last = slotAt(Schedule.cut(rows(), settings.lanes(), lane + 1) - 1);
      // Windows of one size, so that a lane does not end with a small one.
      long total = weights[last + 1] - weights[first];
      long size = Schedule.ceilDiv(total, Schedule.ceilDiv(total, settings.windowBytes()));
      firsts.add(from);
      for (int i = first + 1; i <= last; i++) {
        if ((weights[i] - weights[first]) / size > (weights[i - 1] - weights[first]) / size) {
          firsts.add(starts[i]);
        }
      }
    }
    edges = firsts.add(rows()).build().toArray();
  }

  private long rows() {
    return starts[blocks.length];
  }

  /** Returns the block that is at some place of the sequence. */
  int block(int slot) {
    return (int) blocks[slot];
  }

  long start(int slot) {
    return starts[slot];
  }

  int slotAt(long position) {
    return Ranges.floor(starts, blocks.length, position);
  }

  int windowAt(long position) {
    return Ranges.floor(edges, edges.length - 1, position);
  }

  long edge(int window) {
    return edges[window];
  }

  boolean isShuffled() {
    return settings.shuffled();
  }

  /** Returns the order of a window's rows, counted from its edge. */
  Permutation permutation(int window) {
    return new Permutation(
        edges[window + 1] - edges[window], Mix.of(settings.seed(), Mix.WINDOW, epoch, window));
  }
}
