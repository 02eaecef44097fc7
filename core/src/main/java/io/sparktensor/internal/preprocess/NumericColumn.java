package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NumberCoercion;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;

/** A column of numbers, arrays, vectors or tensors, as the doubles of its rows end to end. */
public final class NumericColumn {
  final ColumnType type;
  final RowShapes shapes;
  final double[] values;

  /** The dtype that the values had before they became doubles. */
  final DType dtype;

  /** A null inside an array becomes NaN. */
  NumericColumn(BatchColumns batch, String name) {
    Column column = NumberCoercion.ofDecimals(batch.column(name), true);
    this.type = require(column.type());
    RaggedChunk rows = column.converting(own -> DType.FLOAT64).concatenate(Double.NaN);
    this.dtype = column.spec().dtype().orElse(DType.FLOAT64);
    this.shapes = rows.shapes();
    this.values = JavaArrays.toFlat(Cast.of(rows.values(), DType.FLOAT64), double[].class);
  }

  /**
   * Returns how far apart rounding alone can put values near this one. Integers are exact, and in
   * half precision, neighbours differ by enough to mean something.
   */
  static double noise(DType dtype, double value) {
    return switch (dtype) {
      case FLOAT64 -> 16 * Math.ulp(value);
      case FLOAT32 -> 4 * Math.ulp((float) value);
      default -> 0;
    };
  }

  public static ColumnType require(ColumnType type) {
    if (type.form() == ColumnType.Form.OTHER) {
      throw new TensorException(
          "Column \"%s\" holds no numbers of a tensor's dtypes. Encode strings, cast other types to double, or leave it out."
              .formatted(type.name()));
    }
    return type;
  }

  /** Returns a result's type: a plain number if the input is one, and else a tensor. */
  public static ColumnType like(ColumnType input, String output, TensorSpec spec) {
    return new ColumnType(
        output,
        input.form() == ColumnType.Form.NUMBER ? ColumnType.Form.NUMBER : ColumnType.Form.TENSOR,
        spec,
        null);
  }

  /** Returns a column of this type, whose rows lie end to end. Null rows stay null. */
  static Column shaped(ColumnType type, TensorView flat, RowShapes shapes) {
    int count = shapes.rows();
    if (!type.isRagged() && !shapes.isAllNull() && shapes.endOfAlike(0) == count) {
      TensorView stacked = flat.region(0, Shapes.prepend(count, shapes.shape(0)));
      return Column.ofStacked(type.name(), stacked, null, !type.isTensor());
    }
    int[] hinted = type.spec().shape().orElse(null);
    int rank = shapes.isAllNull() && hinted != null ? hinted.length : shapes.maxRank();
    Column column = Column.of(type, new RaggedChunk(flat, shapes, rank));
    return type.isTensor()
        ? column
        : Column.ofStacked(type.name(), column.stack(0), column.present(), true);
  }
}
