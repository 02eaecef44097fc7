package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NumberCoercion;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.stream.Stream;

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

  /** The result lies in the batch's own memory, from which a network reads it with no copy. */
  @Override
  public BatchColumns apply(BatchColumns batch) {
    Column column = NumberCoercion.ofDecimals(batch.column(input), true);
    ColumnType type = result(column.type());
    RaggedChunk rows = column.concatenate(null);
    BatchArena arena = batch.arena();
    TensorView scaled = arena.lease().during(() -> scaled(rows, arena));
    return batch.with(NumericColumn.shaped(type, scaled, rows.shapes()));
  }

  private TensorView scaled(RaggedChunk rows, BatchArena arena) {
    TensorView values = rows.values();
    TensorView result = arena.allocate(dtype, values.size());
    ScaleKernel kernel = new ScaleKernel(shift, scale, values.dtype(), dtype, values.size());
    ByteBuffer out = result.bytes();
    return values.read(
        in -> {
          if (layout.equals(StatisticLayout.SCALAR)) {
            kernel.apply(in, out, 0, values.size(), 1);
          } else {
            layout.forEachSpan(
                rows.shapes(), input, (start, end, run) -> kernel.apply(in, out, start, end, run));
          }
          return result;
        });
  }
}
