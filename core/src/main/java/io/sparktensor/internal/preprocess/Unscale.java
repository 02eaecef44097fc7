package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NumberCoercion;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Shapes;
import java.util.Arrays;
import java.util.List;

/**
 * Undoes a {@link Scale}: it computes {@code x * scale + shift}, in float64. A row may have more
 * leading axes than the statistics, as a forecast of several steps does.
 */
public record Unscale(
    String input, String output, StatisticLayout layout, List<Double> shift, List<Double> scale)
    implements PreprocessingStep.OneInput {
  public Unscale {
    if (shift.size() != layout.size() || scale.size() != shift.size()) {
      throw new TensorException(
          "Cannot map column \"%s\" back by %d shifts and %d scales. Give %d of each."
              .formatted(input, shift.size(), scale.size(), layout.size()));
    }
  }

  @Override
  public ColumnType result(ColumnType column) {
    return NumericColumn.like(
        column, output, NumericColumn.require(column).spec().withDType(DType.FLOAT64));
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    Column column = NumberCoercion.ofDecimals(batch.column(input), true);
    ColumnType type = result(column.type());
    RaggedChunk rows = column.concatenate(null);
    double[] values = JavaArrays.toFlat(Cast.of(rows.values(), DType.FLOAT64), double[].class);
    double[] shifts = shift.stream().mapToDouble(Double::doubleValue).toArray();
    double[] scales = scale.stream().mapToDouble(Double::doubleValue).toArray();
    StatisticLayout.SpanVisitor undo =
        (start, end, run) -> {
          for (int at = start; at < end; at++) {
            int statistic = (at - start) / run % shifts.length;
            values[at] = values[at] * scales[statistic] + shifts[statistic];
          }
        };
    if (shifts.length == 1) {
      undo.visit(0, values.length, 1);
    } else if (layout.axis() == null) {
      requireLastAxes(rows.shapes());
      undo.visit(0, values.length, 1);
    } else {
      layout.forEachSpan(rows.shapes(), input, undo);
    }
    return batch.with(NumericColumn.shaped(type, JavaArrays.of(values), rows.shapes()));
  }

  private void requireLastAxes(RowShapes shapes) {
    int[] wanted = layout.lengths();
    for (int row = 0; row < shapes.rows(); row = shapes.endOfAlike(row)) {
      if (shapes.isNull(row)) {
        continue;
      }
      int[] shape = shapes.shape(row);
      int first = Math.max(0, shape.length - wanted.length);
      if (!Arrays.equals(shape, first, shape.length, wanted, 0, wanted.length)) {
        throw new TensorException(
            "Column \"%s\" has a row of the shape %s, and the scaled column had %s. Give rows that end with those axes."
                .formatted(input, Shapes.format(shape), Shapes.format(wanted)));
      }
    }
  }
}
