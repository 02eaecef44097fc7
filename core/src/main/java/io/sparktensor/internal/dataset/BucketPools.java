package io.sparktensor.internal.dataset;

import io.sparktensor.internal.order.BudgetPlan;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.SourceInterleaver;
import io.sparktensor.internal.order.StepSchedule;
import io.sparktensor.internal.table.StoredTable;
import java.math.BigInteger;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The pools of an epoch under an element budget, and the bucket of each row in them. Python's
 * {@code _bucket_pools.py} is the same.
 *
 * <p>A dataset's pools are its windows. A recipe's are of one size, take at most about half a
 * window of any source, and have their rows source by source. A <em>place</em> counts a pool's
 * rows.
 */
public final class BucketPools {
  // A worker lists all rows of a pool, so windows of very small rows are made smaller.
  private static final long MOST_WINDOW_ROWS = 1 << 23;
  private static final long MOST_RECIPE_POOL_ROWS = 1 << 22;

  final List<SourceBuckets> sources;
  final @Nullable Mixture mixture;
  private final EpochOrder.Settings settings;
  private final int epoch;
  private final int buckets;

  /** The first position of each pool, and then the number of rows. */
  private final long[] edges;

  /** By source, the pass that was read last. */
  private final Map<Integer, Map.Entry<Integer, SourceBuckets.Pass>> passes = new HashMap<>();

  /**
   * Neighbouring positions of one pass over a source.
   *
   * @param first the number of the source's rows before them, over all its passes
   */
  record Run(int source, int pass, long from, long to, long first) {}

  /**
   * @param settings from {@link #orderSettings}
   */
  public BucketPools(
      ShardableDataset data,
      List<SourceBuckets> sources,
      int buckets,
      EpochOrder.Settings settings,
      int epoch) {
    this.sources = sources;
    this.mixture = data instanceof Mixture mix ? mix : null;
    this.settings = settings;
    this.epoch = epoch;
    this.buckets = buckets;
    if (mixture == null) {
      EpochOrder order = pass(0, epoch).order;
      edges = IntStream.rangeClosed(0, order.windows()).mapToLong(order::edge).toArray();
    } else {
      long rows = mixture.rows(settings);
      int count = Math.toIntExact(StepSchedule.ceilDiv(rows, poolRows(mixture.interleaver())));
      edges =
          IntStream.rangeClosed(0, count)
              .mapToLong(i -> StepSchedule.cut(rows, count, i))
              .toArray();
    }
  }

  static List<Mixture.Source> sourcesOf(ShardableDataset data) {
    return data instanceof Mixture mix
        ? mix.sources()
        : List.of(new Mixture.Source((OpenedDataset) data, null));
  }

  /** Returns the settings of the order that pools are cut from, which has one lane. */
  public static EpochOrder.Settings orderSettings(
      ShardableDataset data, EpochOrder.Settings given) {
    long bytes = 0;
    long rows = 0;
    for (Mixture.Source source : sourcesOf(data)) {
      bytes += source.dataset().blocks().stream().mapToLong(StoredTable.Extent::bytes).sum();
      rows += source.dataset().rows();
    }
    long most = Math.max(1, StepSchedule.ceilDiv(bytes, Math.max(1, rows))) * MOST_WINDOW_ROWS;
    return new EpochOrder.Settings(
        given.shuffled(),
        given.seed(),
        1,
        Math.min(given.windowBytes(), most),
        given.span(),
        given.restarts());
  }

  private long poolRows(SourceInterleaver interleaver) {
    BigInteger size = BigInteger.valueOf(MOST_RECIPE_POOL_ROWS);
    for (int i = 0; i < sources.size(); i++) {
      OpenedDataset dataset = sources.get(i).source.dataset();
      int windows = EpochOrder.mostWindows(dataset.blocks(), settingsOf(i));
      if (windows > 1) {
        size =
            BigInteger.valueOf(dataset.rows())
                .multiply(BigInteger.valueOf(interleaver.totalWeight()))
                .divide(BigInteger.valueOf(2L * windows * interleaver.weight(i)))
                .min(size);
      }
    }
    return Math.max(1, size.longValue());
  }

  EpochOrder.Settings settingsOf(int source) {
    if (mixture != null) {
      return mixture.settingsOf(source, settings);
    }
    return sources.get(0).source.dataset().isShuffled() ? settings.withSpan(1) : settings;
  }

  /** Counts the rows of each pool in each bucket, and makes batches of up to {@code sizes} rows. */
  public BudgetPlan plan(int[] sizes, boolean dropLast) {
    long[][] rows = new long[edges.length - 1][buckets];
    for (int pool = 0; pool < rows.length; pool++) {
      for (char bucket : buckets(pool, false)) {
        rows[pool][bucket]++;
      }
    }
    // Each epoch of a shuffled dataset spreads the same rows over its pools in another way.
    int most =
        mixture == null && settings.shuffled()
            ? EpochOrder.mostWindows(sources.get(0).source.dataset().blocks(), settingsOf(0))
            : 0;
    return new BudgetPlan(rows, sizes, dropLast, most, settings, epoch);
  }

  /** Returns a pool's places, sorted by bucket. */
  int[] byBucket(int pool) {
    char[] own = buckets(pool, true);
    long[] counts = new long[sources.size()];
    runs(pool).forEach(run -> counts[run.source] += run.to - run.from);
    int[] places =
        counts.length == 1
            ? IntStream.range(0, own.length).toArray()
            : BudgetPlan.interleaved(counts);
    return BudgetPlan.sortedBy(places, place -> own[place], buckets);
  }

  /** Returns where a pool's places come from, in their order. */
  List<Run> runs(int pool) {
    if (mixture == null) {
      return List.of(new Run(0, epoch, edges[pool], edges[pool + 1], 0));
    }
    int[] firstPasses = mixture.firstPasses(settings, epoch);
    return mixture
        .interleaver()
        .runs(mixture.firstRow(settings, epoch) + edges[pool], edges[pool + 1] - edges[pool], 1)
        .stream()
        .map(
            each ->
                new Run(
                    each.source(),
                    firstPasses[each.source()] + each.pass(),
                    each.run().from(),
                    each.run().to(),
                    each.first()))
        .toList();
  }

  private synchronized char[] buckets(int pool, boolean inOrder) {
    char[] found = new char[Math.toIntExact(edges[pool + 1] - edges[pool])];
    int at = 0;
    for (Run run : runs(pool)) {
      pass(run.source, run.pass).copy(run.from, run.to, inOrder, found, at);
      at += (int) (run.to - run.from);
    }
    return found;
  }

  private SourceBuckets.Pass pass(int source, int number) {
    Map.Entry<Integer, SourceBuckets.Pass> last = passes.get(source);
    if (last == null || last.getKey() != number) {
      last = Map.entry(number, sources.get(source).new Pass(settingsOf(source), number));
      passes.put(source, last);
    }
    return last.getValue();
  }
}
