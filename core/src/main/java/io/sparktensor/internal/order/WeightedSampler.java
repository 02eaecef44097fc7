package io.sparktensor.internal.order;

import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.table.StoredTable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Draws the rows of one pass by their weights, by stratified sampling: the weights lie end to end,
 * and one point is drawn in each equal part. Stored states replay it, and Python's {@code
 * _sampling.py} is the same, so it must never change.
 *
 * <p>A <em>share</em> is a run of points in one block, and takes the place of a block in the {@link
 * EpochOrder}. With {@code split}, a block with several times the mean number of points has as many
 * shares, so that its rows come throughout the pass.
 */
public final class WeightedSampler {

  private final long seed;
  private final int pass;
  private final double[] edges;
  private final List<Share> shares = new ArrayList<>();

  private record Share(int block, long first, int points) {}

  public WeightedSampler(double[] blockWeights, long count, long seed, int pass, boolean split) {

    this.seed = seed;
    this.pass = pass;
    double[] ends = new double[blockWeights.length + 1];
    for (int block = 0; block < blockWeights.length; block++) {
      ends[block + 1] = ends[block] + blockWeights[block];
    }
    edges = Arrays.stream(ends).map(end -> end / ends[ends.length - 1] * (double) count).toArray();
    long[] firsts =
        Arrays.stream(edges)
            .mapToLong(edge -> (long) edge + (offsetIn((long) edge) < edge % 1 ? 1 : 0))
            .toArray();
    long mean = StepSchedule.ceilDiv(count, blockWeights.length);
    for (int block = 0; block < blockWeights.length; block++) {
      long points = firsts[block + 1] - firsts[block];
      long parts = Math.max(Math.min(points, 1), split ? points / mean : 0);
      for (long i = 0; i < parts; i++) {
        long from = points * i / parts;
        int length = Math.toIntExact(points * (i + 1) / parts - from);
        shares.add(new Share(block, firsts[block] + from, length));
      }
    }
  }

  /** Returns the shares, with their points as their rows, and the sizes of their blocks. */
  public List<StoredTable.Extent> extents(List<StoredTable.Extent> all) {
    return shares.stream()
        .map(each -> new StoredTable.Extent(each.points(), all.get(each.block()).bytes()))
        .toList();
  }

  public int block(int share) {
    return shares.get(share).block();
  }

  /**
   * Returns the row that each of a share's points falls on.
   *
   * @param ends the running sum of the weights of the block's rows
   */
  public int[] rows(int share, double[] ends) {
    int block = block(share);

    double total = ends[ends.length - 1];
    int[] rows = new int[shares.get(share).points()];
    int row = 0;
    for (int i = 0; i < rows.length; i++) {
      long part = shares.get(share).first() + i;
      double point =
          ((double) part + offsetIn(part) - edges[block])
              / (edges[block + 1] - edges[block])
              * total;
      while (ends[row] <= point && ends[row] < total) {
        row++;
      }
      rows[i] = row;
    }
    return rows;
  }

  private double offsetIn(long part) {
    return (double) (SeededHash.of(seed, SeededHash.DRAW, pass, part) >>> 11) * 0x1p-53;
  }
}
