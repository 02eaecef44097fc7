package io.sparktensor.internal.order;

import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.List;

/**
 * Which positions each worker takes in each step of what is left of an epoch. The lanes are dealt
 * round-robin into one sequence, and a step takes its next rows. Python's {@code _epoch_order.py}
 * is the same.
 */
public final class StepSchedule {
  private final long rows;
  private final long consumed;
  private final int lanes;
  private final int workers;
  private final long size;
  private final boolean shrinks;
  private final long count;

  /** What is done about a last step that is short. */
  public enum Ending {
    /** If it has fewer rows than workers, it takes some from the step before. */
    SHRINK,
    DROP_SHORT,
    /** It is dropped if it has fewer rows than workers. */
    DROP_UNEVEN,
    FILL
  }

  /** Neighbouring positions, and the bounds of their lane. */
  public record Run(long from, long to, long laneStart, long laneEnd, int lane) {}

  public StepSchedule(
      long rows, long consumed, int lanes, int workers, int batchSize, Ending ending) {
    this.rows = rows;
    this.lanes = lanes;
    this.workers = workers;
    this.size = (long) workers * batchSize;
    this.shrinks = ending == Ending.SHRINK;
    long left = rows - consumed;
    long least =
        switch (ending) {
          case DROP_SHORT -> size;
          case DROP_UNEVEN -> workers;
          case SHRINK, FILL -> 1;
        };
    this.count = left / size + (left % size >= least ? 1 : 0);
    if (shrinks && count * workers > rows) {
      throw new TensorException(
          "%d workers cannot each take %d steps from %d rows. Use fewer workers, larger batches, dropUneven() or fillUneven(column)."
              .formatted(workers, count, rows));
    }
    // A resume with too few rows left for all workers takes the last consumed ones again.
    this.consumed = shrinks ? Math.min(consumed, rows - count * workers) : consumed;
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

  /** Returns a rank's stretch of the step's rows, taken lane by lane. */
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

  /** Returns where one of some equal parts starts. The first parts have the remainder. */
  static long cut(long total, int parts, int part) {
    return total / parts * part + Math.min(part, total % parts);
  }

  public static long ceilDiv(long dividend, long divisor) {
    return -Math.floorDiv(-dividend, divisor);
  }
}
