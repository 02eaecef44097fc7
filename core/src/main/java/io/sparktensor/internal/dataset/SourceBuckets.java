package io.sparktensor.internal.dataset;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.Permutation;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.TaskThreads;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.WeightedSampler;
import io.sparktensor.internal.order.WindowLayout;
import io.sparktensor.internal.tensor.RowPointer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * The bucket of each row of a source, as its number among {@link ElementBudget#allBuckets}. If the
 * source is drawn by weight, it also keeps the weights. It reads the blocks once, when it is made.
 */
public final class SourceBuckets {
  private static final int THREADS = 8;
  private static final int PERMUTED_AT_ONCE = 4096;

  final Mixture.Source source;

  /** For each block, the bucket of each position. */
  private final char[][] buckets;

  /** For each block, the running sum of its weights. */
  private final double[][] ends;

  public static List<SourceBuckets> of(ShardableDataset data, ElementBudget budget) {
    return BucketPools.sourcesOf(data).stream()
        .map(source -> new SourceBuckets(source, budget))
        .toList();
  }

  private SourceBuckets(Mixture.Source source, ElementBudget budget) {
    this.source = source;
    OpenedDataset dataset = source.dataset();
    buckets = new char[dataset.blocks().size()][];
    ends = new double[buckets.length][];
    int[] all = budget.allBuckets();
    if (all.length > Character.MAX_VALUE) {
      throw new TensorException(
          "The budget has %d buckets. Give fewer bounds.".formatted(all.length));
    }
    int[] shape = fixedShape(budget.columnAmong(dataset.columns()));
    OpenedDataset read = cheapest(source, budget.column());
    RowWeights weights = source.weights();
    try (TaskThreads threads = new TaskThreads("lengths", THREADS, UnaryOperator.identity())) {
      threads.parallel(
          buckets.length,
          number -> {
            int[] kept = dataset.kept(number).rows();
            char[] own = new char[kept.length];
            buckets[number] = own;
            if (shape != null) {
              long length = Arrays.stream(shape).asLongStream().reduce(1, (a, b) -> a * b);
              Arrays.fill(own, numberOf(length, budget, all));
            }
            if (shape == null || weights != null) {
              try (BlockStore.Mapped mapped = read.map(number)) {
                if (shape == null) {
                  measure(mapped.block(), kept, own, budget, all);
                }
                if (weights != null) {
                  ends[number] = weights.ends(mapped.block(), kept);
                }
              }
            }
          });
    }
  }

  private static int @Nullable [] fixedShape(ColumnType column) {
    return column.isTensor() && column.spec().kind() == TensorKind.FIXED
        ? column.spec().shape().filter(s -> Arrays.stream(s).allMatch(n -> n >= 0)).orElse(null)
        : null;
  }

  /** Where the column is most of the data, the epoch can use the blocks that are decoded here. */
  private static OpenedDataset cheapest(Mixture.Source source, String column) {
    OpenedDataset whole = source.dataset();
    RowWeights weights = source.weights();
    OpenedDataset narrow =
        whole.select(
            weights == null || weights.column().equals(column)
                ? List.of(column)
                : List.of(column, weights.column()));
    return cachedBytes(whole) <= 2 * cachedBytes(narrow) ? whole : narrow;
  }

  private static long cachedBytes(OpenedDataset dataset) {
    return dataset
        .cacheNeed(null, new EpochOrder.Settings(false, 0, 1, 1, 1, false), 1)
        .datasetBytes();
  }

  private static void measure(
      Block block, int[] kept, char[] into, ElementBudget budget, int[] all) {
    int column = block.schema().indexOf(budget.column());
    RowPointer pointer = new RowPointer();
    for (int i = 0; i < kept.length; i++) {
      into[i] = numberOf(ElementBudget.elementsOf(block, column, kept[i], pointer), budget, all);
    }
  }

  private static char numberOf(long length, ElementBudget budget, int[] all) {
    return (char) Arrays.binarySearch(all, budget.bucketOf(Math.toIntExact(length)));
  }

  /** One pass over the source. One thread uses it. */
  final class Pass {
    final EpochOrder order;
    private final @Nullable WeightedSampler sampler;
    private final Map<Integer, char[]> drawn = new HashMap<>();

    Pass(EpochOrder.Settings settings, int number) {
      OpenedDataset dataset = source.dataset();
      RowWeights weights = source.weights();
      sampler = weights == null ? null : weights.sampler(dataset.rows(), settings, number);
      order =
          new EpochOrder(
              sampler == null ? dataset.blocks() : sampler.extents(dataset.blocks()),
              settings,
              number);
    }

    /** Copies the buckets of some positions. Unless {@code inOrder}, they may be in any order. */
    void copy(long from, long to, boolean inOrder, char[] into, int offset) {
      for (int window = order.windowAt(from); order.edge(window) < to; window++) {
        char[] stored = stored(window);
        long edge = order.edge(window);
        int start = (int) Math.max(0, from - edge);
        int end = (int) Math.min(stored.length, to - edge);
        int at = offset + (int) (edge + start - from);
        if (!order.isShuffled() || (!inOrder && end - start == stored.length)) {
          System.arraycopy(stored, start, into, at, end - start);
          continue;
        }
        Permutation permutation = order.permutation(window);
        long[] rows = new long[Math.min(PERMUTED_AT_ONCE, end - start)];
        for (int first = start; first < end; first += rows.length) {
          int count = Math.min(rows.length, end - first);
          for (int i = 0; i < count; i++) {
            rows[i] = (long) first + i;
          }
          permutation.apply(rows, count);
          for (int i = 0; i < count; i++) {
            into[at++] = stored[(int) rows[i]];
          }
        }
      }
    }

    private char[] stored(int window) {
      char[] stored = new char[Math.toIntExact(order.edge(window + 1) - order.edge(window))];
      int at = 0;
      for (WindowLayout.Stripe stripe : order.stripes(window)) {
        int block = order.block(stripe.slot());
        char[] own = sampler == null ? buckets[block] : drawn.computeIfAbsent(block, this::draw);
        System.arraycopy(own, (int) stripe.first(), stored, at, (int) stripe.length());
        at += (int) stripe.length();
      }
      return stored;
    }

    private char[] draw(int share) {
      int block = requireNonNull(sampler).block(share);
      int[] positions = sampler.rows(share, ends[block]);
      char[] own = new char[positions.length];
      for (int i = 0; i < own.length; i++) {
        own[i] = buckets[block][positions[i]];
      }
      return own;
    }
  }
}
