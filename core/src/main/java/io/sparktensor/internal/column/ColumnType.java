package io.sparktensor.internal.column;

import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/**
 * A column's name, and how its values collate.
 *
 * @param spec for a tensor column, its kind and hints; for numbers and lists, their dtype
 * @param origin the engine's description of the column, such as Spark's {@code StructField}
 */
public record ColumnType(String name, Form form, TensorSpec spec, @Nullable Serializable origin)
    implements Serializable {
  public enum Form {
    TENSOR,
    /** One number or boolean per row. */
    NUMBER,
    /** An array or vector of numbers per row. */
    LIST,
    /** Anything else. It passes through, and cannot be gathered. */
    OTHER
  }

  public static ColumnType tensor(String name, TensorSpec spec) {
    return new ColumnType(name, Form.TENSOR, spec, null);
  }

  public boolean isTensor() {
    return form == Form.TENSOR;
  }

  public boolean isRagged() {
    return spec.kind() == TensorKind.RAGGED;
  }
}
