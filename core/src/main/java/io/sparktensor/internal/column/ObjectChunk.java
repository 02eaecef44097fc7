package io.sparktensor.internal.column;

import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.Span;
import io.sparktensor.internal.tensor.View;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One column of Java objects, such as tensors, boxed numbers or strings. */
public record ObjectChunk(List<? extends @Nullable Object> values) implements Chunk {
  /** Points {@code span} at a tensor or a boxed number. */
  public static void point(Object value, Span span) {
    View view = value instanceof View tensor ? tensor : Elements.unbox(value);
    if (view == null) {
      throw new TensorException(
          "A "
              + value.getClass().getName()
              + " is no tensor or number. Give every row the same type.");
    }
    span.point(view);
  }

  @Override
  public int rows() {
    return values.size();
  }

  @Override
  public long bytes(int row) {
    return values.get(row) instanceof View tensor ? tensor.byteSize() : Long.BYTES;
  }

  @Override
  public boolean locate(int column, int row, Span span, @Nullable View fill) {
    Object value = values.get(row);
    if (value != null) {
      point(value, span);
    }
    return value != null;
  }

  @Override
  public @Nullable Object value(int column, int row) {
    return values.get(row);
  }
}
