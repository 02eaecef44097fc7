package io.sparktensor.internal.order;

import io.sparktensor.internal.order.BudgetPlan.PoolBatches;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Each worker's batch in each remaining step of a {@link BudgetPlan}. Stored states replay it, and
 * Python's {@code _budget_schedule.py} is the same, so it must never change. One thread uses it.
 *
 * <p>The plan's batches are cut into lanes of equal count, and dealt from those round-robin. A
 * <em>turn</em> is a place in that deal. A step takes a turn for each worker, and a state counts
 * the rows of the turns laid end to end.
 */
public final class BudgetSchedule {
  private final BudgetPlan plan;
  private final int lanes;
  private final int workers;
  private final boolean shrinks;
  private final long start;
  private final long firstTurn;
  private final long count;
  private final Map<Integer, PoolBatches> latest = new LinkedHashMap<>(16, 0.75f, true);

  /** A batch, or a part of one, as places among its pool's rows once those are sorted by bucket. */
  public record Part(int lane, int pool, int from, int to) {
    private Part range(long first, long end) {
      return new Part(lane, pool, from + (int) first, (int) Math.min(to, from + end));
    }

    public int size() {
      return to - from;
    }
  }

  /**
   * What one worker takes in a step.
   *
   * @param isWhole whether every worker has a batch of its own, and so stays in its usual lanes
   * @param consumed the rows of all workers, up to the end of this step
   */
  public record Step(Part part, boolean isFiller, boolean isWhole, long consumed) {}

  /** With dropLast, {@code uneven} must be {@code DROP}. */
  public BudgetSchedule(
      BudgetPlan plan, long consumed, int lanes, int workers, UnevenSteps uneven) {
    this.plan = plan;
    this.lanes = lanes;
    this.workers = workers;
    this.shrinks = uneven == UnevenSteps.SHRINK;
    this.start = Math.min(consumed, plan.rows());
    this.firstTurn = turnAt(start);
    long left = plan.count() - firstTurn;
    this.count = uneven == UnevenSteps.DROP ? left / workers : StepSchedule.ceilDiv(left, workers);
    if (shrinks && count * workers > plan.rows()) {
      throw StepSchedule.tooFewRows(workers, count, plan.rows());
    }
  }

  public long count() {
    return count;
  }

  /** Returns what a rank takes in a step, counted from 0. */
  public Step step(long step, int rank) {
    long turn = firstTurn + step * workers;
    long stop = Math.min(turn + workers, plan.count());
    long plainFrom = rowsBefore(turn);
    long plainTo = rowsBefore(stop);
    long from = spared(Math.max(start, plainFrom), step);
    long to = spared(plainTo, step + 1);
    if (from == plainFrom && to == plainTo && stop - turn == workers) {
      return new Step(part(ownTurn(turn, rank)), false, true, to);
    }
    List<Part> parts = shrinks ? oneForEach(parts(from, to)) : parts(from, to);
    // A rank that is left with no batch takes its filler from the first.
    return new Step(parts.get(rank < parts.size() ? rank : 0), rank >= parts.size(), false, to);
  }

  /** Leaves a row for each worker in each later step. A resume may so take some rows again. */
  private long spared(long rows, long step) {
    return shrinks ? Math.min(rows, plan.rows() - (count - step) * workers) : rows;
  }

  /** The ranks take a step's turns lane by lane. */
  private long ownTurn(long first, int rank) {
    long skip = rank;
    for (int lane = 0; ; lane++) {
      long has = taken(first + workers, lane) - taken(first, lane);
      if (skip < has) {
        return (taken(first, lane) + skip) * lanes + lane;
      }
      skip -= has;
    }
  }

  /** Returns how many batches a lane has given before a turn. */
  private long taken(long turn, int lane) {
    return StepSchedule.ceilDiv(turn - lane, lanes);
  }

  /** Returns the batches between two counts of rows, cut to those, lane by lane. */
  private List<Part> parts(long from, long to) {
    List<Part> parts = new ArrayList<>();
    long turn = turnAt(from);
    for (long at = rowsBefore(turn); at < to; turn++) {
      Part part = part(turn);
      parts.add(part.range(Math.max(0, from - at), to - at));
      at += part.size();
    }
    parts.sort(Comparator.comparingInt(Part::lane));
    return parts;
  }

  private List<Part> oneForEach(List<Part> parts) {
    long[] spare = parts.stream().mapToLong(part -> part.size() - 1L).toArray();
    long[] more = BudgetPlan.apportioned((long) workers - parts.size(), spare);
    List<Part> cut = new ArrayList<>();
    for (int i = 0; i < more.length; i++) {
      Part part = parts.get(i);
      int pieces = 1 + (int) more[i];
      for (int piece = 0; piece < pieces; piece++) {
        cut.add(
            part.range(
                StepSchedule.cut(part.size(), pieces, piece),
                StepSchedule.cut(part.size(), pieces, piece + 1)));
      }
    }
    return cut;
  }

  private Part part(long turn) {
    int lane = (int) (turn % lanes);
    long batch = StepSchedule.cut(plan.count(), lanes, lane) + turn / lanes;
    int pool = plan.poolOf(batch);
    int first = (int) batches(pool).firsts[(int) (batch - plan.firstBatch(pool))];
    return new Part(lane, pool, first, first + (int) (startOf(batch + 1) - startOf(batch)));
  }

  /** Returns the turn that has the row after so many. */
  private long turnAt(long rows) {
    if (rows == 0 || rows == plan.rows()) {
      return rows == 0 ? 0 : plan.count();
    }
    long low = 0;
    long high = plan.count();
    while (high - low > 1) {
      long middle = (low + high) >>> 1;
      if (rowsBefore(middle) <= rows) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  private long rowsBefore(long turn) {
    long rows = 0;
    for (int lane = 0; lane < lanes; lane++) {
      long first = StepSchedule.cut(plan.count(), lanes, lane);
      rows += startOf(first + taken(turn, lane)) - startOf(first);
    }
    return rows;
  }

  private long startOf(long batch) {
    if (batch == plan.count()) {
      return plan.rows();
    }
    int pool = plan.poolOf(batch);
    return batches(pool).starts[(int) (batch - plan.firstBatch(pool))];
  }

  private PoolBatches batches(int pool) {
    PoolBatches found = latest.computeIfAbsent(pool, plan::batches);
    // Each lane's first pool, its present one, and the next.
    if (latest.size() > 3L * lanes) {
      latest.remove(latest.keySet().iterator().next());
    }
    return found;
  }
}
