package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import java.io.Serializable;
import java.util.List;
import java.util.Objects;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/**
 * A kernel that puts its call in front of its errors. Two with the same name and options are equal,
 * which lets Catalyst match a call in SELECT with the same one in GROUP BY.
 *
 * @param options the constant arguments, which {@code body} has taken in
 */
record NamedKernel(String name, List<String> options, String call, DataType resultType, Body body)
    implements Kernel {
  interface Body extends Serializable {
    @Nullable Object apply(Object[] arguments);
  }

  @Override
  public @Nullable Object apply(Object[] arguments) {
    try {
      Object result = body.apply(arguments);
      return result == null ? null : HeapGuard.carried(result);
    } catch (TensorException e) {
      throw new TensorException(call + ": " + e.getMessage(), e);
    }
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof NamedKernel that
        && name.equals(that.name)
        && options.equals(that.options)
        && resultType.equals(that.resultType);
  }

  @Override
  public int hashCode() {
    return Objects.hash(name, options);
  }
}
