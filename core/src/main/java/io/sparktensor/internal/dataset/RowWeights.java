package io.sparktensor.internal.dataset;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.WeightedSampler;
import java.io.Serial;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The sampling weights of a dataset's rows. It keeps only the sum of each block and the size of
 * each class, and reads a row's weight from its block when that is needed.
 */
public final class RowWeights implements Serializable {
  @Serial private static final long serialVersionUID = 1;
  private static final int MOST_CLASSES = 1_000_000;

  private final ColumnType column;
  private final @Nullable HashMap<Object, Long> classes;
  private final double[] sums;

  public RowWeights(OpenedDataset dataset, String name, boolean balanced) {
    OpenedDataset alone = dataset.select(List.of(Checks.spelled(name, dataset.names())));
    column = alone.columns().get(0);
    classes = balanced ? new HashMap<>() : null;
    sums = new double[alone.blocks().size()];
    for (int i = 0; classes != null && i < sums.length; i++) {
      try (BlockStore.Mapped mapped = alone.map(i)) {
        count(values(mapped.block(), alone.kept(i).rows()), classes);
      }
    }
    for (int i = 0; i < sums.length; i++) {
      try (BlockStore.Mapped mapped = alone.map(i)) {
        int[] kept = alone.kept(i).rows();
        sums[i] = ends(mapped.block(), kept)[kept.length - 1];
      }
    }
    double total = Arrays.stream(sums).sum();
    if (!(total > 0 && Double.isFinite(total))) {
      throw refusal("has weights that add up to " + total + ". Give a sum above 0.");
    }
  }

  /** Returns the weights that the same column gives the rows of another revision. */
  RowWeights of(OpenedDataset other) {
    return new RowWeights(other, column.name(), classes != null);
  }

  private void count(List<Object> values, Map<Object, Long> counts) {
    for (Object value : values) {
      boolean whole =
          value instanceof Number && column.spec().dtype().filter(d -> !d.isFloating()).isPresent();
      if (!(whole || value instanceof String || value instanceof Boolean)) {
        throw refusal("has " + value + ". Give classes as integers, strings or booleans.");
      }
      counts.merge(value, 1L, Long::sum);
      if (counts.size() > MOST_CLASSES) {
        throw refusal("has over " + MOST_CLASSES + " classes. Group them first.");
      }
    }
  }

  String column() {
    return column.name();
  }

  /** Returns the text that stands for these weights in a recipe's identity. */
  String name() {
    return (classes == null ? "weighted " : "balanced ") + column.name();
  }

  /** Returns the draws of one pass over the dataset's {@code rows}. */
  WeightedSampler sampler(long rows, EpochOrder.Settings settings, int pass) {
    return new WeightedSampler(sums, rows, settings.seed(), pass, settings.span() > 1);
  }

  /** Returns the running sum of the weights of a block's kept rows. */
  double[] ends(Block block, int[] kept) {
    double[] ends = values(block, kept).stream().mapToDouble(this::weight).toArray();
    for (int row = 1; row < ends.length; row++) {
      ends[row] += ends[row - 1];
    }
    return ends;
  }

  private double weight(Object value) {
    if (classes != null) {
      return 1.0 / (double) requireNonNull(classes.get(value));
    }
    double weight =
        value instanceof Number number
            ? number.doubleValue()
            : value instanceof Boolean flag ? (flag ? 1 : 0) : Double.NaN;
    if (!(weight >= 0 && Double.isFinite(weight))) {
      throw refusal("has the weight " + value + ". Give finite numbers from 0.");
    }
    return weight;
  }

  private List<Object> values(Block block, int[] kept) {
    int index = block.schema().indexOf(column.name());
    List<Object> values = new ArrayList<>();
    for (int row : kept) {
      Object value = block.value(index, row);
      if (value == null) {
        throw refusal("has a null, which has no weight. Fill it, or filter the row out.");
      }
      values.add(value);
    }
    return values;
  }

  private TensorException refusal(String problem) {
    return new TensorException("Column \"" + column.name() + "\" " + problem);
  }
}
