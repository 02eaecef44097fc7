package io.sparktensor.spark.internal.sql.convert;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/**
 * Turns a cell into Spark arrays.
 *
 * @param rank how many arrays to nest, or {@link #FLAT} for one whatever the cell's rank
 */
public record ToArray(String column, DType dtype, int rank) implements Kernel {
  public static final int FLAT = -1;

  @Override
  public String name() {
    return "tensor_to_array";
  }

  @Override
  public DataType resultType() {
    DataType type = Schemas.sparkType(dtype);
    for (int axis = 0; axis < (rank == FLAT ? 1 : rank); axis++) {
      type = DataTypes.createArrayType(type, false);
    }
    return type;
  }

  @Override
  public Object apply(Object[] arguments) {
    Object cell = arguments[0];
    try {
      TensorView view = Cells.decode((byte[]) cell);
      if (view.dtype() != dtype) {
        throw new TensorException(
            "A row is %s, but the column is %s. Give it one dtype with tensor_cast or Tensors.cast."
                .formatted(view, dtype));
      }
      if (rank != FLAT && view.shape().length != rank) {
        throw new TensorException(
            "A row is %s, but others have %d axes. Use Tensors.toArray, which is flat."
                .formatted(view, rank));
      }
      return Lists.write(rank == FLAT ? view.reshape(new int[] {-1}) : view);
    } catch (TensorException e) {
      throw Failures.inColumn(column, e);
    }
  }
}
