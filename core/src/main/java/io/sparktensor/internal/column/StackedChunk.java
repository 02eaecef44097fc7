package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import org.jspecify.annotations.Nullable;

/** One column whose rows are the first axis of a tensor. */
public final class StackedChunk implements Chunk {
  private final TensorView values;
  private final int[] rowShape;
  private final int rowSize;
  private final boolean @Nullable [] present;
  private final boolean plain;

  /**
   * @param present which rows are not null, or null if all are
   * @param plain whether a row's value is a boxed number rather than a tensor
   */
  public StackedChunk(TensorView values, boolean @Nullable [] present, boolean plain) {
    this.values = values.packed();
    this.rowShape = Shapes.tail(values.shape());
    this.rowSize = Shapes.size(values.dtype(), rowShape);
    this.present = present;
    this.plain = plain;
  }

  public boolean hasNulls() {
    return present != null;
  }

  @Override
  public int rows() {
    return values.shape()[0];
  }

  @Override
  public long bytes(int row) {
    return (long) rowSize * values.dtype().bytes();
  }

  @Override
  public boolean locate(int column, int row, RowPointer pointer, @Nullable TensorView fill) {
    if (present != null && !present[row]) {
      return false;
    }
    pointer.point(values.region(row * rowSize, rowShape));
    pointer.rows = present == null ? rows() - row : 1;
    return true;
  }

  @Override
  public @Nullable Object value(int column, int row) {
    if (present != null && !present[row]) {
      return null;
    }
    DType dtype = values.dtype();
    return plain
        ? values
            .lease()
            .during(
                () -> Elements.box(dtype, values.buffer(), values.offset() + row * dtype.bytes()))
        : values.region(row * rowSize, rowShape);
  }
}
