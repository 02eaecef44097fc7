package io.sparktensor.internal.column;

import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One column of Java objects, such as tensors, boxed numbers or strings. */
public record ObjectChunk(List<? extends @Nullable Object> values) implements Chunk {
  /** Points {@code pointer} at a tensor or a boxed number. */
  public static void point(Object value, RowPointer pointer) {
    TensorView view = value instanceof TensorView tensor ? tensor : Elements.unbox(value);
    if (view == null) {
      throw new TensorException(
          "A "
              + value.getClass().getName()
              + " is no tensor or number. Give every row the same type.");
    }
    pointer.point(view);
  }

  @Override
  public int rows() {
    return values.size();
  }

  @Override
  public long bytes(int row) {
    return values.get(row) instanceof TensorView tensor ? tensor.byteSize() : Long.BYTES;
  }

  @Override
  public boolean locate(int column, int row, RowPointer pointer, @Nullable TensorView fill) {
    Object value = values.get(row);
    if (value != null) {
      point(value, pointer);
    }
    return value != null;
  }

  @Override
  public @Nullable Object value(int column, int row) {
    return values.get(row);
  }
}
