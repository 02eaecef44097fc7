package io.sparktensor.spark.internal.sql.convert;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import io.sparktensor.udt.internal.TensorFields;
import org.apache.spark.sql.types.DataType;

/** Turns a number into a cell that is filled with it. */
record RangeRow(TensorSpec spec) implements Kernel {
  @Override
  public String name() {
    return "tensor_full";
  }

  @Override
  public DataType resultType() {
    return TensorFields.type(spec.kind());
  }

  @Override
  public Object apply(Object[] arguments) {
    Object id = arguments[0];
    HeapGuard.checkCarries(
        "A cell", (long) Long.BYTES * Shapes.size(DType.INT64, spec.shape().orElseThrow()));
    return Cells.encode(
        Internals.view(
            Tensor.full(spec.dtype().orElseThrow(), (Long) id, spec.shape().orElseThrow())));
  }
}
