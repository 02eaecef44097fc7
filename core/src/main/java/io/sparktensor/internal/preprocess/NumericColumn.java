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
import io.sparktensor.internal.tensor.TensorView;

/** A column of numbers, arrays, vectors or tensors, as the doubles of its rows end to end. */
public final class NumericColumn {
  final ColumnType type;
  final RowShapes shapes;
  final double[] values;

  /** The dtype that the values had before they became doubles. */
  final DType dtype;

  /** With {@code nullsAsNaN}, a null inside an array is no error. */
  NumericColumn(BatchColumns batch, String name, boolean nullsAsNaN) {
    Column column = NumberCoercion.ofDecimals(batch.column(name), true);
    this.type = require(column.type());
    RaggedChunk rows =
        column.converting(own -> DType.FLOAT64).concatenate(nullsAsNaN ? Double.NaN : null);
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

  /** Adds {@link #values} to a batch, as a column of this type. Null rows stay null. */
  BatchColumns addTo(BatchColumns batch, ColumnType result) {
    TensorView flat = Cast.of(JavaArrays.of(values), result.spec().dtype().orElseThrow());
    int[] hinted = result.spec().shape().orElse(null);
    RaggedChunk rows =
        new RaggedChunk(
            flat, shapes, shapes.isAllNull() && hinted != null ? hinted.length : shapes.maxRank());
    Column column = Column.of(result, rows);
    return batch.with(
        result.isTensor()
            ? column
            : Column.ofStacked(result.name(), column.stack(0), column.present(), true));
  }
}
