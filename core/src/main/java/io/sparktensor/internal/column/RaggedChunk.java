package io.sparktensor.internal.column;

import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import org.jspecify.annotations.Nullable;

/**
 * One ragged column whose rows lie end to end. The public {@code Ragged} wraps one.
 *
 * @param values a packed tensor with one axis
 * @param rank the rank of its widest row, or what is known of the column's if every row is null
 */
public record RaggedChunk(TensorView values, RowShapes shapes, int rank) implements Chunk {
  @Override
  public int rows() {
    return shapes.rows();
  }

  @Override
  public long bytes(int row) {
    return (long) (shapes.offset(row + 1) - shapes.offset(row)) * values.dtype().bytes();
  }

  @Override
  public boolean locate(int column, int row, RowPointer pointer, @Nullable TensorView fill) {
    if (shapes.isNull(row)) {
      return false;
    }
    pointer.point(view(row));
    return true;
  }

  @Override
  public @Nullable TensorView value(int column, int row) {
    return shapes.isNull(row) ? null : view(row);
  }

  private TensorView view(int row) {
    return values.region(shapes.offset(row), shapes.shape(row));
  }
}
