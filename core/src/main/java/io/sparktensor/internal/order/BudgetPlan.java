package io.sparktensor.internal.order;

import io.sparktensor.internal.block.Offsets;
import io.sparktensor.internal.block.SeededHash;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/**
 * The batches of a dataset's epoch under an element budget, whatever the number of workers. Stored
 * states replay it, and Python's {@code _budget_plan.py} is the same, so it must never change.
 *
 * <p>An epoch's positions are cut into <em>pools</em>. A batch has rows of one bucket in one pool,
 * so a row never waits for a later window. The plan needs only how many rows each pool has in each
 * bucket, and numbers the batches pool by pool.
 */
public final class BudgetPlan {
  private final int[] sizes;
  private final boolean dropLast;
  private final EpochOrder.Settings settings;
  private final int epoch;

  // The rows and the batches of each bucket, pool by pool.
  private final long[] rows;
  private final long[] counts;

  private final long[] firstBatches;
  private final long[] firstRows;
  private final long ideal;

  /** The batches of one pool, in their order. */
  static final class PoolBatches {
    /** Where each starts among the pool's rows, once those are sorted by bucket. */
    final long[] firsts;

    /** The rows in all batches of the epoch before each, and then after the last. */
    final long[] starts;

    private PoolBatches(List<Batch> batches, long rowsBefore) {
      firsts = batches.stream().mapToLong(Batch::first).toArray();
      starts = Offsets.of(batches.stream().mapToLong(Batch::size).toArray());
      Arrays.setAll(starts, i -> starts[i] + rowsBefore);
    }
  }

  private record Batch(long first, long size, double key) {}

  /**
   * @param byPool the rows of each pool in each bucket
   * @param sizes the rows of a full batch of each bucket
   * @param mostPools unless 0, the count is the same for any spread of these rows over up to so
   *     many pools. To reach it, some batches are made smaller or, with {@code dropLast}, left out
   */
  public BudgetPlan(
      long[][] byPool,
      int[] sizes,
      boolean dropLast,
      int mostPools,
      EpochOrder.Settings settings,
      int epoch) {
    this.sizes = sizes;
    this.dropLast = dropLast;
    this.settings = settings;
    this.epoch = epoch;
    rows = Arrays.stream(byPool).flatMapToLong(Arrays::stream).toArray();
    counts = new long[rows.length];
    long[] totals = new long[sizes.length];
    for (int i = 0; i < rows.length; i++) {
      int size = sizes[i % sizes.length];
      counts[i] = dropLast ? rows[i] / size : StepSchedule.ceilDiv(rows[i], size);
      totals[i % sizes.length] += rows[i];
    }
    ideal = steadyCount(totals, 1);
    if (mostPools > 0) {
      long more = steadyCount(totals, mostPools) - Arrays.stream(counts).sum();
      long[] room = new long[rows.length];
      Arrays.setAll(room, i -> dropLast ? counts[i] : rows[i] - counts[i]);
      long[] changes = apportioned(Math.abs(more), room);
      Arrays.setAll(counts, i -> counts[i] + (dropLast ? -changes[i] : changes[i]));
    }
    long[] batches = new long[byPool.length];
    long[] taken = new long[byPool.length];
    for (int i = 0; i < rows.length; i++) {
      batches[i / sizes.length] += counts[i];
      taken[i / sizes.length] += dropLast ? counts[i] * sizes[i % sizes.length] : rows[i];
    }
    firstBatches = Offsets.of(batches);
    firstRows = Offsets.of(taken);
  }

  /** Returns a count of batches that fits every way to spread the buckets' rows over the pools. */
  private long steadyCount(long[] totals, int pools) {
    long count = 0;
    for (int bucket = 0; bucket < sizes.length; bucket++) {
      long spread = Math.min(totals[bucket], pools);
      int size = sizes[bucket];
      count +=
          dropLast
              ? Math.max(0, StepSchedule.ceilDiv(totals[bucket] - spread * (size - 1), size))
              : spread + (totals[bucket] - spread) / size;
    }
    return count;
  }

  /**
   * Shares out {@code total} in proportion to {@code room}, which has at least that much in all.
   */
  static long[] apportioned(long total, long[] room) {
    long[] shares = new long[room.length];
    long[] ends = Offsets.of(room);
    long given = 0;
    for (int i = 0; total > 0 && i < room.length; i++) {
      shares[i] = scaled(ends[i + 1], total, ends[room.length]) - given;
      given += shares[i];
    }
    return shares;
  }

  private static long scaled(long value, long times, long over) {
    return BigInteger.valueOf(value)
        .multiply(BigInteger.valueOf(times))
        .divide(BigInteger.valueOf(over))
        .longValueExact();
  }

  /**
   * Takes the rows of each source in a recipe's pool, which lie end to end. Returns an order of
   * them all in which each source's are evenly spread.
   */
  public static int[] interleaved(long[] counts) {
    int total = Math.toIntExact(Arrays.stream(counts).sum());
    int[] keys = new int[total];
    int at = 0;
    for (long count : counts) {
      for (long i = 0; i < count; i++) {
        keys[at++] = (int) ((2 * i + 1) * total / (2 * count));
      }
    }
    return sortedBy(IntStream.range(0, total).toArray(), place -> keys[place], total);
  }

  /** Sorts places by keys below {@code limit}, and keeps the order of those with one key. */
  public static int[] sortedBy(int[] places, IntUnaryOperator key, int limit) {
    int[] next = new int[limit + 1];
    for (int place : places) {
      next[key.applyAsInt(place) + 1]++;
    }
    for (int i = 0; i < limit; i++) {
      next[i + 1] += next[i];
    }
    int[] sorted = new int[places.length];
    for (int place : places) {
      sorted[next[key.applyAsInt(place)]++] = place;
    }
    return sorted;
  }

  public long count() {
    return firstBatches[firstBatches.length - 1];
  }

  /** Returns the count if all rows were in one pool. */
  public long ideal() {
    return ideal;
  }

  /** Returns the rows of all batches. */
  long rows() {
    return firstRows[firstRows.length - 1];
  }

  int poolOf(long batch) {
    return Offsets.floor(firstBatches, firstBatches.length - 1, batch);
  }

  long firstBatch(int pool) {
    return firstBatches[pool];
  }

  /** Orders a pool's batches so that its buckets run out together. */
  PoolBatches batches(int pool) {
    List<Batch> batches = new ArrayList<>();
    long seed = SeededHash.of(settings.seed(), SeededHash.BATCHES, epoch, pool);
    long before = 0;
    for (int bucket = 0; bucket < sizes.length; bucket++) {
      long own = rows[pool * sizes.length + bucket];
      long count = counts[pool * sizes.length + bucket];
      int size = sizes[bucket];
      // For each batch that a bucket has more than it needs, one full batch is given up.
      long full = dropLast ? count : Math.max(0, 2 * StepSchedule.ceilDiv(own, size) - count - 1);
      long rest = own - full * size;
      long first = 0;
      for (long i = 1; i <= count; i++) {
        long end =
            i <= full
                ? i * size
                : full * size + StepSchedule.cut(rest, (int) (count - full), (int) (i - full));
        long bits = settings.shuffled() ? SeededHash.of(seed, batches.size()) : 0;
        double early = (double) (bits >>> 11) * 0x1p-53 * (double) (end - first);
        batches.add(new Batch(before + first, end - first, ((double) end - early) / (double) own));
        first = end;
      }
      before += own;
    }
    batches.sort(Comparator.comparingDouble(Batch::key));
    return new PoolBatches(batches, firstRows[pool]);
  }
}
