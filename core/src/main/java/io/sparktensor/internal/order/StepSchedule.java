package io.sparktensor.internal.order;

import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.List;

/**
 * Says which positions each worker takes in each remaining step of an epoch. The lanes are
 * interleaved round-robin into one sequence, and each step takes its next rows. Python's {@code
 * _epoch_order.py} is the same.
 */
public final class StepSchedule {
  private final long rows;
  private final long consumed;
  private final int lanes;
  private final int workers;
  private final long size;
  private final boolean shrinks;
  private final long count;

  /** Neighbouring positions, and the bounds of their lane. */
  public record Run(long from, long to, long laneStart, long laneEnd, int lane) {}

  public StepSchedule(
      long rows,
      long consumed,
      int lanes,
      int workers,
      int batchSize,
      UnevenSteps uneven,
      boolean dropLast) {
    this.rows = rows;
    this.lanes = lanes;
    this.workers = workers;
    this.size = (long) workers * batchSize;
    this.shrinks = uneven == UnevenSteps.SHRINK && !dropLast;
    long left = rows - consumed;
    // The fewest rows for which a short last step is taken.
    long least = dropLast ? size : uneven == UnevenSteps.DROP ? workers : 1;
    this.count = left / size + (left % size >= least ? 1 : 0);
    if (shrinks && count * workers > rows) {
      throw tooFewRows(workers, count, rows);
    }
    // A resume with too few rows left for all workers takes the last consumed ones again.
    this.consumed = shrinks ? Math.min(consumed, rows - count * workers) : consumed;
  }

  static TensorException tooFewRows(int workers, long count, long rows) {
    return new TensorException(
        "%d workers cannot each take %d steps from %d rows. Use fewer workers, larger batches, dropUneven() or fillUneven(column)."
            .formatted(workers, count, rows));
  }

  public long count() {
    return count;
  }

  /** Returns the rows that all workers have consumed before a step. */
  public long before(long step) {
    long plain = Math.min(consumed + step * size, rows);
    return shrinks ? Math.min(plain, rows - (count - step) * workers) : plain;
  }

  public boolean isFull(long step) {
    return before(step + 1) - before(step) == size;
  }

  /** Returns the positions that a rank takes in a step, lane by lane. */
  public List<Run> runs(long step, int rank) {
    long start = before(step);
    long end = before(step + 1);
    long skip = cut(end - start, workers, rank);
    long wanted = cut(end - start, workers, rank + 1) - skip;
    List<Run> runs = new ArrayList<>();
    for (int lane = 0; wanted > 0; lane++) {
      long first = ceilDiv(start - lane, lanes);
      long has = ceilDiv(end - lane, lanes) - first;
      long taken = Math.min(has - skip, wanted);
      if (taken > 0) {
        long laneStart = cut(rows, lanes, lane);
        long from = laneStart + first + skip;
        runs.add(new Run(from, from + taken, laneStart, cut(rows, lanes, lane + 1), lane));
        wanted -= taken;
      }
      skip = Math.max(0, skip - has);
    }
    return runs;
  }

  /** Returns where one of some equal parts of a total starts. The first get the remainder. */
  public static long cut(long total, int parts, int part) {
    return total / parts * part + Math.min(part, total % parts);
  }

  public static long ceilDiv(long dividend, long divisor) {
    return -Math.floorDiv(-dividend, divisor);
  }
}
