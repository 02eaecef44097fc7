package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Computes {@code (x - shift) / scale} in float64, and rounds once. */
public record Scale(
    String input,
    String output,
    DType dtype,
    StatisticLayout layout,
    List<Double> shift,
    List<Double> scale)
    implements PreprocessingStep.OneInput {
  /**
   * A scale that marks an element which varied only by rounding. It is shifted like a constant, and
   * values within that noise become exactly 0. A reader that ignores the mark divides by almost 1.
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
  public ColumnType result(ColumnType column) {
    TensorSpec spec = NumericColumn.require(column).spec().withDType(dtype);
    return NumericColumn.like(
        column,
        output,
        layout.axis() == null && !layout.shape().isEmpty()
            ? spec.withShape(layout.lengths())
            : spec);
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    double[] shifts = shift.stream().mapToDouble(Double::doubleValue).toArray();
    double[] scales = scale.stream().mapToDouble(Double::doubleValue).toArray();
    TensorView floats = floats(batch.column(input), shifts, scales);
    if (floats != null) {
      return batch.with(Column.ofStacked(output, floats, null, false));
    }
    NumericColumn column = new NumericColumn(batch, input, false);
    double[] values = column.values;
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

  /**
   * Scales float32 tensors a row at a time, in the processor's cache. Returns null for what needs a
   * closer look: another dtype or shape, a null, a noisy constant or an infinity.
   */
  private @Nullable TensorView floats(Column column, double[] shifts, double[] scales) {
    if (dtype != DType.FLOAT32
        || layout.axis() != null
        || !column.type().isTensor()
        || !column.spec().equals(TensorSpec.fixed(dtype, layout.lengths()))
        || Arrays.stream(scales).anyMatch(each -> each == NOISY_CONSTANT)
        || column.hasNullRow()) {
      return null;
    }
    TensorView rows = column.stack(null);
    TensorView result = TensorView.allocate(dtype, rows.shape());
    FloatBuffer out = result.bytes().asFloatBuffer();
    float[] row = new float[shifts.length];
    double[] wide = new double[row.length];
    return rows.<@Nullable TensorView>read(
        bytes -> {
          FloatBuffer in = bytes.asFloatBuffer();
          while (out.hasRemaining()) {
            in.get(row);
            // Separate loops, so that the JIT vectorizes the division.
            for (int i = 0; i < row.length; i++) {
              wide[i] = row[i];
            }
            for (int i = 0; i < row.length; i++) {
              wide[i] = (wide[i] - shifts[i]) / scales[i];
            }
            for (int i = 0; i < row.length; i++) {
              row[i] = (float) wide[i];
              if (Float.isInfinite(row[i])) {
                return null;
              }
            }
            out.put(row);
          }
          return result;
        });
  }

  private static double scaled(double value, double shift, double scale, DType source) {
    double shifted = value - shift;
    if (scale != NOISY_CONSTANT) {
      return shifted / scale;
    }
    // Twice, as the shift may lie below a power of two that the mean was above.
    return Math.abs(shifted) <= 2 * NumericColumn.noise(source, shift) ? 0 : shifted;
  }
}
