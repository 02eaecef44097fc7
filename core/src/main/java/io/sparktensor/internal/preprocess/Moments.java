package io.sparktensor.internal.preprocess;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.BatchColumns;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The count, mean, spread and range of each element or channel. Nulls and NaNs are left out. */
@DefaultSerializer(JavaSerializer.class)
public final class Moments implements ColumnStatistics<Moments> {
  private final String column;
  private final @Nullable Integer axis;
  private @Nullable StatisticLayout layout;
  private DType source = DType.FLOAT64;
  private long[] counts = {};
  private double[] means = {};

  /** The sums of squared distances from the means. A sum of plain squares would lose precision. */
  private double[] squaredDeviations = {};

  private double[] minima = {};
  private double[] maxima = {};

  /** The statistics as they are stored beside a scaler's step, for its user to read. */
  public record Summary(
      List<Integer> shape, List<Double> mean, List<Double> std, List<Double> min, List<Double> max)
      implements Serializable {}

  public Moments(String column, @Nullable Integer axis) {
    this.column = column;
    this.axis = axis;
  }

  @Override
  public void add(BatchColumns batch) {
    NumericColumn numbers = new NumericColumn(batch, column);
    for (int row = 0; layout == null && row < batch.rows(); row++) {
      if (!numbers.shapes.isNull(row)) {
        start(StatisticLayout.of(axis, numbers.shapes.shape(row), column));
        source = numbers.dtype;
      }
    }
    if (layout != null) {
      layout.forEach(
          numbers,
          (at, i) -> {
            double value = numbers.values[at];
            if (!Double.isNaN(value)) {
              include(i, 1, value, 0, value, value);
            }
          });
    }
  }

  @Override
  public void merge(Moments other) {
    if (other.layout == null) {
      return;
    }
    if (layout == null) {
      start(other.layout);
      source = other.source;
    } else if (!layout.equals(other.layout)) {
      throw new TensorException(
          "Column \"%s\" has rows of both %s and %s. Give them one shape, or use an axis of channels that they share."
              .formatted(column, layout.shape(), other.layout.shape()));
    }
    for (int i = 0; i < counts.length; i++) {
      if (other.counts[i] > 0) {
        include(
            i,
            other.counts[i],
            other.means[i],
            other.squaredDeviations[i],
            other.minima[i],
            other.maxima[i]);
      }
    }
  }

  /** Returns a step that divides by the population's deviation, and only shifts a constant. */
  public Scale standardizing(String output, DType dtype) {
    return new Scale(
        column,
        output,
        dtype,
        complete(),
        each(i -> means[i]),
        each(i -> divisor(i, deviation(i))));
  }

  public Scale toUnitRange(String output, DType dtype) {
    return new Scale(
        column,
        output,
        dtype,
        complete(),
        each(i -> minima[i]),
        each(i -> divisor(i, maxima[i] - minima[i])));
  }

  public Impute imputing(String output) {
    return new Impute(
        column,
        output,
        complete(),
        each(i -> means[i]).stream().map(String::valueOf).toList(),
        true);
  }

  public Summary summary() {
    return new Summary(
        complete().shape(),
        each(i -> means[i]),
        each(this::deviation),
        each(i -> minima[i]),
        each(i -> maxima[i]));
  }

  private double deviation(int i) {
    return Math.sqrt(squaredDeviations[i] / (double) counts[i]);
  }

  private double divisor(int i, double spread) {
    if (minima[i] == maxima[i]) {
      return 1;
    }
    return maxima[i] - minima[i] <= NumericColumn.noise(source, means[i])
        ? Scale.NOISY_CONSTANT
        : spread;
  }

  private void start(StatisticLayout first) {
    layout = first;
    counts = new long[first.size()];
    means = new double[counts.length];
    squaredDeviations = new double[counts.length];
    minima = new double[counts.length];
    maxima = new double[counts.length];
    Arrays.fill(minima, Double.POSITIVE_INFINITY);
    Arrays.fill(maxima, Double.NEGATIVE_INFINITY);
  }

  private void include(int i, long count, double mean, double spread, double low, double high) {
    double share = (double) count / (double) (counts[i] + count);
    double distance = mean - means[i];
    means[i] += distance * share;
    squaredDeviations[i] += spread + distance * distance * share * (double) counts[i];
    counts[i] += count;
    minima[i] = Math.min(minima[i], low);
    maxima[i] = Math.max(maxima[i], high);
  }

  private StatisticLayout complete() {
    if (layout == null
        || Arrays.stream(counts).anyMatch(count -> count == 0)
        || !Arrays.stream(means).allMatch(Double::isFinite)) {
      throw new TensorException(
          "Column \"%s\" has no rows, an infinity, or an element with nothing but nulls and NaNs. Fit on rows that give it finite values."
              .formatted(column));
    }
    return layout;
  }

  private List<Double> each(IntFunction<Double> statistic) {
    return IntStream.range(0, counts.length).mapToObj(statistic).toList();
  }
}
