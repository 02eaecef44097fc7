package io.sparktensor.udt;

import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.HeapGuard;
import java.io.Serial;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.UDTRegistration;
import org.apache.spark.sql.types.UserDefinedType;

/**
 * A tensor as one binary cell. Spark rebuilds a UDT from its class name alone, so the two kinds are
 * two classes, and dtype and shape travel in each cell.
 */
abstract class CellUDT extends UserDefinedType<Tensor> {
  @Serial private static final long serialVersionUID = 1;

  static {
    // A Tensor in a bean or a case class is a fixed tensor column.
    if (!UDTRegistration.exists(Tensor.class.getName())) {
      UDTRegistration.register(Tensor.class.getName(), TensorUDT.class.getName());
    }
  }

  @Override
  public DataType sqlType() {
    return DataTypes.BinaryType;
  }

  @Override
  public Object serialize(Tensor tensor) {
    return HeapGuard.carried(Cells.encode(Internals.view(tensor)));
  }

  @Override
  public Tensor deserialize(Object cell) {
    return Internals.tensor(Cells.decode((byte[]) cell));
  }

  @Override
  public Class<Tensor> userClass() {
    return Tensor.class;
  }

  @Override
  public String pyUDT() {
    return "spark_tensor.types." + getClass().getSimpleName();
  }

  @Override
  public String toString() {
    return typeName();
  }
}
