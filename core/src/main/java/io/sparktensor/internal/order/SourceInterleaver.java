package io.sparktensor.internal.order;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Decides which source of a mix has each turn of an endless sequence, as evenly as their weights
 * allow. A turn gives one row to each lane. Stored states replay it, and Python's {@code
 * _sampling.py} is the same, so it must never change.
 */
public final class SourceInterleaver {
  /** Weights are scaled to integers, with this as the largest. Each number up to 16 divides it. */
  private static final int WHOLE = 720720;

  private final long[] sums;
  private final long[] rows;

  /**
   * Neighbouring positions in one lane of one pass over a source.
   *
   * @param first the count of the source's rows, over all passes, before the first of these. Each
   *     next one is as many further as there are lanes
   */
  public record SourceRun(int source, int pass, StepSchedule.Run run, long first) {}

  /** With no weights, each source's weight is its number of rows. */
  public SourceInterleaver(double[] weights, long[] rows) {
    double most = Arrays.stream(weights).max().orElse(0);
    this.rows = rows;
    this.sums = new long[rows.length + 1];
    for (int i = 0; i < rows.length; i++) {
      sums[i + 1] =
          sums[i] + (most == 0 ? rows[i] : Math.max(1, (long) (weights[i] / most * WHOLE + 0.5)));
    }
  }

  public long weight(int source) {
    return sums[source + 1] - sums[source];
  }

  public long totalWeight() {
    return sums[rows.length];
  }

  /** Returns how many of the first turns each source has. */
  public long[] counts(long turns) {
    long[] counts = new long[rows.length];
    countTurns(turns, 0, rows.length, counts);
    return counts;
  }

  private void countTurns(long turns, int low, int high, long[] counts) {
    if (high - low == 1) {
      counts[low] = turns;
      return;
    }
    int middle = (low + high) / 2;
    long part = sums[middle] - sums[low];
    long whole = sums[high] - sums[low];
    long left =
        BigDecimal.valueOf(turns)
            .multiply(BigDecimal.valueOf(part))
            .divide(BigDecimal.valueOf(whole), RoundingMode.HALF_UP)
            .longValueExact();
    countTurns(left, low, middle, counts);
    countTurns(turns - left, middle, high, counts);
  }

  /** Returns after how many turns a source has given all its rows, or all have. */
  public long turnsUntil(boolean all, int lanes) {
    long low = 0;
    long high = 1L << 62;
    while (low < high) {
      long middle = (low + high) >>> 1;
      long[] counts = counts(middle);
      long over =
          IntStream.range(0, rows.length)
              .filter(i -> counts[i] >= StepSchedule.ceilDiv(rows[i], lanes))
              .count();
      if (over >= (all ? rows.length : 1)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  /**
   * Returns where {@code count} rows of one lane come from: the mix's rows {@code first}, {@code
   * first + lanes} and so on.
   */
  public List<SourceRun> runs(long first, long count, int lanes) {
    long[] starts = counts(first / lanes);
    long[] ends = counts(first / lanes + count);
    List<SourceRun> runs = new ArrayList<>();
    for (int source = 0; source < rows.length; source++) {
      for (long turn = starts[source]; turn < ends[source]; ) {
        long counted = turn * lanes + first % lanes;
        long dealt = counted % rows[source];
        int lane = (int) (dealt % lanes);
        long laneStart = StepSchedule.cut(rows[source], lanes, lane);
        long laneEnd = StepSchedule.cut(rows[source], lanes, lane + 1);
        long from = laneStart + dealt / lanes;
        long to = Math.min(laneEnd, from + ends[source] - turn);
        int pass = Math.toIntExact(counted / rows[source]);
        runs.add(
            new SourceRun(
                source, pass, new StepSchedule.Run(from, to, laneStart, laneEnd, lane), counted));
        turn += to - from;
      }
    }
    return runs;
  }
}
