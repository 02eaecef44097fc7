package io.sparktensor.spark.internal.sql.convert;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.sql.types.DataType;

/** Turns a cell into a dense MLlib vector. */
public record ToVector(String column) implements Kernel {
  @Override
  public String name() {
    return "tensor_to_vector";
  }

  @Override
  public DataType resultType() {
    return SQLDataTypes.VectorType();
  }

  @Override
  public Object apply(Object[] arguments) {
    Object cell = arguments[0];
    try {
      Tensor tensor = Internals.tensor(Cells.decode((byte[]) cell));
      Tensor wide = tensor.cast(DType.FLOAT64);
      if (!tensor.dtype().fitsIn(DType.FLOAT64) && !wide.cast(tensor.dtype()).equals(tensor)) {
        throw new TensorException(
            "A vector holds float64, which would round an "
                + tensor.dtype()
                + " value. If that is fine, call Tensors.cast first.");
      }
      return Lists.writeVector(wide.toDoubleArray());
    } catch (TensorException e) {
      throw Failures.inColumn(column, e);
    }
  }
}
