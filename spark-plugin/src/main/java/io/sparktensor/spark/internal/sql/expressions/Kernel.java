package io.sparktensor.spark.internal.sql.expressions;

import io.sparktensor.TensorException;
import java.io.Serializable;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/**
 * A function of Catalyst values, which a {@link KernelExpression} calls for each row. It is never
 * given null, and may return null.
 *
 * <p>Kernels are equal if their names, result types and constants are. That lets Catalyst match a
 * call in SELECT with the same call in GROUP BY.
 *
 * @param name the name in query plans
 * @param options the constant arguments, as query plans print them
 * @param constants everything else that the result depends on, apart from the arguments
 * @param errorContext the call or the column, which starts each error message
 */
public record Kernel(
    String name,
    List<String> options,
    Object constants,
    String errorContext,
    DataType resultType,
    Body body)
    implements Function<Object[], @Nullable Object>, Serializable {
  /** Computes the result of one row. */
  public interface Body extends Serializable {
    @Nullable Object apply(Object[] arguments);
  }

  /** Returns a kernel that converts one column, and names that column in its errors. */
  public static Kernel ofColumn(
      String name, String column, Object constants, DataType resultType, Body body) {
    return new Kernel(name, List.of(), constants, "Column \"" + column + "\"", resultType, body);
  }

  @Override
  public @Nullable Object apply(Object[] arguments) {
    try {
      return body.apply(arguments);
    } catch (TensorException e) {
      throw new TensorException(errorContext + ": " + e.getMessage(), e);
    }
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Kernel that
        && name.equals(that.name)
        && constants.equals(that.constants)
        && resultType.equals(that.resultType);
  }

  @Override
  public int hashCode() {
    return Objects.hash(name, options);
  }
}
