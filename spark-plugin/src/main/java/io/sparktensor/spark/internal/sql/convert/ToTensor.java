package io.sparktensor.spark.internal.sql.convert;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import io.sparktensor.udt.internal.TensorFields;
import java.util.Arrays;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/**
 * Turns a tensor, number, array or vector into a cell that fits a spec.
 *
 * @param fill what a null inside an array becomes
 */
public record ToTensor(String column, DataType input, TensorSpec spec, @Nullable Number fill)
    implements Kernel {
  @Override
  public String name() {
    return "tensor";
  }

  @Override
  public DataType resultType() {
    return TensorFields.type(spec.kind());
  }

  @Override
  public Object apply(Object[] arguments) {
    Object value = arguments[0];
    try {
      TensorView view = read(value);
      return Cells.encode(shaped(Cast.of(view, spec.dtype().orElse(view.dtype()))));
    } catch (TensorException e) {
      throw Failures.inColumn(column, e);
    }
  }

  private TensorView read(Object value) {
    if (value instanceof byte[] cell) {
      return Cells.decode(cell);
    }
    if (Lists.depth(input) == 0) {
      return requireNonNull(Elements.unbox(value));
    }
    return Lists.read(
        value, input, fill == null ? null : Cast.scalar(fill, spec.dtype().orElseThrow()));
  }

  private TensorView shaped(TensorView view) {
    int[] shape = spec.shape().orElse(null);
    if (shape == null || Shapes.matches(shape, view.shape(), view.shape().length)) {
      return view;
    }
    // A flat array has no shape of its own, and empty nested ones do not show their inner lengths.
    int depth = Lists.depth(input);
    boolean shapeless =
        (depth == 1 && shape.length != 1)
            || (depth > 1 && view.shape()[0] == 0 && depth == shape.length && shape[0] <= 0);
    if (shapeless && Arrays.stream(shape).filter(length -> length == TensorSpec.ANY).count() <= 1) {
      return view.reshape(shape);
    }
    throw new TensorException(
        "A row is %s, but the column is to have the shape %s, as declared or as its first row has. Correct the spec, resize the row, or use Tensors.asRagged(df, \"%s\")."
            .formatted(view, Shapes.format(shape), column));
  }
}
