package io.sparktensor.internal.order;

import io.sparktensor.internal.block.Offsets;
import io.sparktensor.internal.block.Permutation;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.table.StoredTable;
import java.util.Arrays;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.stream.LongStream;

/**
 * The order of one epoch of a dataset. Stored states replay it, and Python's {@code
 * _epoch_order.py} is the same, so it must never change.
 *
 * <p>The blocks are permuted, and a <em>slot</em> is a block's place in that permutation. Their
 * rows are divided among <em>windows</em>, and permuted inside each. A <em>position</em> counts
 * rows over the windows, laid end to end. That sequence is cut into <em>lanes</em> of equal length,
 * which are read side by side, usually one on each machine.
 */
public final class EpochOrder {
  /** The most blocks in a window, since each is a mapping. Smaller blocks count as larger. */
  private static final int MOST_BLOCKS = 4096;

  private final Settings settings;
  private final int epoch;
  private final long[] blocks;
  private final WindowLayout layout;
  private final long[] edges;

  /**
   * The options that decide the order, which states store. With no shuffle, a window is only the
   * amount that is fetched ahead.
   *
   * @param span how many blocks a window takes stripes from. With 1, it takes whole blocks
   * @param restarts whether the sources of a recipe start anew in each epoch
   */
  public record Settings(
      boolean shuffled, long seed, int lanes, long windowBytes, int span, boolean restarts) {
    public Settings withSpan(int blocks) {
      return new Settings(shuffled, seed, lanes, windowBytes, blocks, restarts);
    }
  }

  public EpochOrder(List<StoredTable.Extent> listed, Settings settings, int epoch) {
    this.settings = settings;
    this.epoch = epoch;
    blocks = LongStream.range(0, listed.size()).toArray();
    if (settings.shuffled()) {
      new Permutation(blocks.length, SeededHash.of(settings.seed(), SeededHash.BLOCKS, epoch, 0))
          .apply(blocks, blocks.length);
    }
    List<StoredTable.Extent> slots =
        Arrays.stream(blocks).mapToObj(i -> listed.get((int) i)).toList();
    long window = settings.windowBytes();
    layout =
        settings.span() == 1 || slots.isEmpty()
            ? new WholeBlocks(rows(slots), weights(slots, window), settings.lanes(), window)
            : new StripedBlocks(
                rows(slots),
                weights(slots, window),
                window,
                settings.span(),
                SeededHash.of(settings.seed(), SeededHash.STRIPES, epoch, 0));
    edges = layout.edges();
  }

  private static long[] rows(List<StoredTable.Extent> blocks) {
    return blocks.stream().mapToLong(StoredTable.Extent::rows).toArray();
  }

  private static long[] weights(List<StoredTable.Extent> blocks, long windowBytes) {
    long least = Math.min(windowBytes / MOST_BLOCKS, 1L << 40);
    return blocks.stream().mapToLong(block -> Math.max(block.bytes(), least)).toArray();
  }

  /** Returns a number of windows that no epoch of one lane exceeds. */
  public static int mostWindows(List<StoredTable.Extent> blocks, Settings settings) {
    long window = settings.windowBytes();
    int windows = StripedBlocks.windowCount(weights(blocks, window), window);
    return settings.span() == 1 ? Math.min(windows, blocks.size()) : windows;
  }

  /** Estimates the cached bytes of the blocks that a lane's present and next window read. */
  public static long cacheNeeded(
      List<StoredTable.Extent> blocks, LongSummaryStatistics footprints, Settings settings) {
    long window = settings.windowBytes();
    double share;
    if (settings.span() == 1) {
      long all = blocks.stream().mapToLong(StoredTable.Extent::bytes).sum();
      share = 2.0 * (double) Math.min(window, all) / (double) all;
    } else {
      int windows = StripedBlocks.windowCount(weights(blocks, window), window);
      share = (StripedBlocks.spread(rows(blocks), windows, settings.span()) + 1.0) / windows;
    }
    return Math.round(share * (double) footprints.getSum()) + 2 * footprints.getMax();
  }

  /** Returns the number of the block in a slot. */
  public int block(int slot) {
    return (int) blocks[slot];
  }

  public List<WindowLayout.Stripe> stripes(int window) {
    return layout.stripes(window);
  }

  public int windows() {
    return edges.length - 1;
  }

  public int windowAt(long position) {
    return Offsets.floor(edges, edges.length - 1, position);
  }

  /** Returns a window's first position. */
  public long edge(int window) {
    return edges[window];
  }

  public boolean isShuffled() {
    return settings.shuffled();
  }

  /** Returns the order of a window's rows, counted from its first position. */
  public Permutation permutation(int window) {
    return new Permutation(
        edges[window + 1] - edges[window],
        SeededHash.of(settings.seed(), SeededHash.WINDOW, epoch, window));
  }
}
