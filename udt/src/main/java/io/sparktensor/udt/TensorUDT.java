package io.sparktensor.udt;

import java.io.Serial;

/** The type of a column of tensors that share one dtype and one shape. */
public final class TensorUDT extends CellUDT {
  @Serial private static final long serialVersionUID = 1;

  @Override
  public String typeName() {
    return "tensor";
  }
}
