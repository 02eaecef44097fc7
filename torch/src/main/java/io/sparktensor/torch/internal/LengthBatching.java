package io.sparktensor.torch.internal;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/**
 * Cuts a batch into runs of rows with similar lengths. A run ends where its padding would cost more
 * than another run.
 *
 * @param slack the positions of padding that any run may have
 * @param share the padding that a large run may have, as a part of its real positions
 * @param most the most positions in a run of several rows; 0 for no limit
 * @param shortest a shorter row starts no run
 */
record LengthBatching(long slack, double share, long most, long shortest) {
  /** A run's fixed cost in positions is this over the network's bytes, but at least the slack. */
  private static final long SLACK_BYTES = 1 << 30;

  private static final int CPU_SLACK = 32;
  private static final int GPU_SLACK = 2048;
  private static final double CPU_SHARE = 1.0 / 32;
  private static final double GPU_SHARE = 1.0 / 4;

  /** More tokens at once would leave a core's cache, or take too much of a GPU's memory. */
  private static final int CPU_TOKENS = 512;

  private static final int GPU_TOKENS = 16_384;

  /** A user's network may need a minimum length, as a convolution does. */
  private static final int SHORTEST = 8;

  static LengthBatching of(long weightBytes, boolean onGpu, boolean isEmbedding) {
    long slack = Math.max(onGpu ? GPU_SLACK : CPU_SLACK, SLACK_BYTES / Math.max(1, weightBytes));
    double share = onGpu ? GPU_SHARE : CPU_SHARE;
    return isEmbedding
        ? new LengthBatching(slack, share, onGpu ? GPU_TOKENS : CPU_TOKENS, 0)
        : new LengthBatching(slack, share, 0, SHORTEST);
  }

  /** Returns these rows in runs, longest first. {@code sizes} has the positions of every row. */
  List<List<Integer>> runs(List<Integer> rows, long[] sizes) {
    long longest = 0;
    long real = 0;
    for (int row : rows) {
      longest = Math.max(longest, sizes[row]);
      real += sizes[row];
    }
    if (fits(longest * rows.size(), real)) {
      return List.of(rows);
    }
    List<Integer> order = new ArrayList<>(rows);
    order.sort(Comparator.comparingLong((Integer row) -> -sizes[row]));
    List<List<Integer>> runs = new ArrayList<>();
    int start = 0;
    real = longest;
    for (int at = 1; at < order.size(); at++) {
      long size = sizes[order.get(at)];
      real += size;
      if (size >= shortest && !fits(sizes[order.get(start)] * (at + 1 - start), real)) {
        runs.add(order.subList(start, at));
        start = at;
        real = size;
      }
    }
    runs.add(order.subList(start, order.size()));
    return runs;
  }

  private boolean fits(long padded, long real) {
    return padded - real <= Math.max(slack, (long) (share * (double) real))
        && (most == 0 || padded <= most);
  }
}
