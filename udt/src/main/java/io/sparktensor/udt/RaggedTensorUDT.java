package io.sparktensor.udt;

import java.io.Serial;

/** The type of a column of tensors that share one dtype, and may differ in shape and rank. */
public final class RaggedTensorUDT extends CellUDT {
  @Serial private static final long serialVersionUID = 1;

  @Override
  public String typeName() {
    return "ragged_tensor";
  }
}
