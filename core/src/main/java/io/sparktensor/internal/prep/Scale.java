package io.sparktensor.internal.prep;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.Table;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** Computes {@code (x - shift) / scale} in float64, and rounds once. */
public record Scale(
    String input, String output, DType dtype, Layout layout, List<Double> shift, List<Double> scale)
    implements Operation.Declared {
  /**
   * The scale of an element that varied only by rounding. It is shifted like a constant, and what
   * is within that noise becomes exactly 0. To a reader that knows no better, it is as good as 1.
   */
  static final double NOISY_CONSTANT = Math.nextUp(1.0);

  public Scale {
    if (!dtype.isFloating()
        || shift.size() != layout.size()
        || scale.size() != shift.size()
        || !Stream.concat(shift.stream(), scale.stream()).allMatch(Double::isFinite)
        || scale.stream().anyMatch(each -> each == 0)) {
      throw new TensorException(
          "Cannot scale column \"%s\" to %s by %d means and %d deviations. Give a floating dtype, and as many finite numbers of each, with no deviation of 0; remove infinities before fitting."
              .formatted(input, dtype, shift.size(), scale.size()));
    }
  }

  @Override
  public List<String> reads() {
    return List.of(input);
  }

  @Override
  public ColumnType result(ColumnType column) {
    TensorSpec spec = Numbers.require(column).spec().withDType(dtype);
    return Numbers.like(
        column,
        output,
        layout.axis() == null && !layout.shape().isEmpty()
            ? spec.withShape(layout.lengths())
            : spec);
  }

  @Override
  public Table apply(Table batch) {
    Numbers column = new Numbers(batch, input, false);
    double[] values = column.values;
    double[] shifts = shift.stream().mapToDouble(Double::doubleValue).toArray();
    double[] scales = scale.stream().mapToDouble(Double::doubleValue).toArray();
    if (layout.axis() == null && layout.shape().isEmpty()) {
      Arrays.setAll(values, at -> scaled(values[at], shifts[0], scales[0], column.dtype));
    } else {
      layout.forEach(
          column,
          (at, statistic) ->
              values[at] = scaled(values[at], shifts[statistic], scales[statistic], column.dtype));
    }
    return column.addTo(batch, result(column.type));
  }

  private static double scaled(double value, double shift, double scale, DType source) {
    double shifted = value - shift;
    if (scale != NOISY_CONSTANT) {
      return shifted / scale;
    }
    // Twice, as the shift may lie below a power of two that the mean was above.
    return Math.abs(shifted) <= 2 * Numbers.noise(source, shift) ? 0 : shifted;
  }
}
