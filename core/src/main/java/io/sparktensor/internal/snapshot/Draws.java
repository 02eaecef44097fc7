package io.sparktensor.internal.snapshot;

import io.sparktensor.internal.dataset.Block;
import io.sparktensor.internal.dataset.Mix;
import io.sparktensor.internal.table.StoredTable;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * One pass by weight. The weights lie end to end, and one point is drawn in each equal part. Stored
 * states replay it, and Python's {@code _blend.py} is the same, so it must never change.
 */
final class Draws {
  private final RowWeights weights;
  private final long seed;
  private final int lap;
  private final double[] edges;
  private final long[] firsts;

  /** The blocks that have a point. The pass knows only these, by their places here. */
  private final int[] hit;

  Draws(RowWeights weights, long count, long seed, int lap) {
    this.weights = weights;
    this.seed = seed;
    this.lap = lap;
    double[] ends = new double[weights.blocks() + 1];
    for (int block = 0; block < weights.blocks(); block++) {
      ends[block + 1] = ends[block] + weights.sum(block);
    }
    edges = Arrays.stream(ends).map(end -> end / ends[ends.length - 1] * (double) count).toArray();
    firsts =
        Arrays.stream(edges)
            .mapToLong(edge -> (long) edge + (inside((long) edge) < edge % 1 ? 1 : 0))
            .toArray();
    hit = IntStream.range(0, weights.blocks()).filter(i -> firsts[i + 1] > firsts[i]).toArray();
  }

  /** Returns the blocks that have a point, with their points as their rows. */
  List<StoredTable.Extent> extents(List<StoredTable.Extent> all) {
    return Arrays.stream(hit)
        .mapToObj(
            i ->
                new StoredTable.Extent(
                    Math.toIntExact(firsts[i + 1] - firsts[i]), all.get(i).bytes()))
        .toList();
  }

  int block(int place) {
    return hit[place];
  }

  /** Returns the row that each of a block's points falls on. */
  int[] rows(int place, Block contents) {
    int block = hit[place];
    double[] ends = weights.ends(contents);
    double total = ends[ends.length - 1];
    int[] rows = new int[(int) (firsts[block + 1] - firsts[block])];
    int row = 0;
    for (int i = 0; i < rows.length; i++) {
      long part = firsts[block] + i;
      double point =
          ((double) part + inside(part) - edges[block]) / (edges[block + 1] - edges[block]) * total;
      while (ends[row] <= point && ends[row] < total) {
        row++;
      }
      rows[i] = row;
    }
    return rows;
  }

  private double inside(long part) {
    return (double) (Mix.of(seed, Mix.DRAW, lap, part) >>> 11) * 0x1p-53;
  }
}
