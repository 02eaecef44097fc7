package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.math.BigDecimal;
import java.nio.DoubleBuffer;
import java.util.function.IntToDoubleFunction;
import org.jspecify.annotations.Nullable;

/** Reads nested lists of numbers, however they are stored, and copies them into a tensor. */
public interface NestedList {
  int length();

  boolean isNull(int index);

  NestedList list(int index);

  /** Returns a boxed number. A uint64 is a {@link BigDecimal}. */
  Object number(int index);

  /** Returns all its numbers, or null if they must be read one by one, as when one is null. */
  @Nullable TensorView numbers();

  /**
   * Copies it into a cell.
   *
   * @param fill what a null inside it becomes; the result then has the fill's dtype
   */
  default TensorView toTensor(int rank, DType own, @Nullable TensorView fill) {
    int[] shape = new int[rank];
    measure(shape, 0);
    TensorView result = Cells.allocate(fill == null ? own : fill.dtype(), shape);
    copy(result, 0, fill);
    return result;
  }

  /** Returns a sparse vector as a cell. */
  static TensorView dense(int size, int[] indices, IntToDoubleFunction values) {
    TensorView dense = Cells.allocate(DType.FLOAT64, new int[] {size});
    DoubleBuffer out = dense.bytes().asDoubleBuffer();
    for (int i = 0; i < indices.length; i++) {
      out.put(indices[i], values.applyAsDouble(i));
    }
    return dense;
  }

  /** Takes each axis's length from the first list on it; {@link #copy} checks the others. */
  private void measure(int[] shape, int axis) {
    shape[axis] = length();
    for (int i = 0; axis + 1 < shape.length && i < shape[axis]; i++) {
      if (!isNull(i)) {
        list(i).measure(shape, axis + 1);
        return;
      }
    }
  }

  private void copy(TensorView target, int axis, @Nullable TensorView fill) {
    int length = target.shape()[0];
    if (length() != length) {
      throw new TensorException(
          "The arrays are not rectangular: axis %d has the lengths %d and %d in one row. Pad them, or flatten them."
              .formatted(axis, length, length()));
    }
    boolean leaf = target.rank() == 1;
    TensorView numbers = leaf ? numbers() : null;
    if (numbers != null) {
      Cast.of(numbers, target.dtype()).copyTo(target.buffer(), target.offset());
      return;
    }
    for (int i = 0; i < length; i++) {
      TensorView part = target.at(i);
      if (isNull(i)) {
        if (fill == null) {
          throw new TensorException(
              "Element %d on axis %d is null, which a tensor cannot hold. Give a fill, or remove it."
                  .formatted(i, axis));
        }
        fill.repeatInto(part.buffer(), part.offset(), part.size());
      } else if (leaf) {
        TensorView scalar = Elements.scalar(number(i));
        Cast.of(scalar, target.dtype()).copyTo(part.buffer(), part.offset());
      } else {
        list(i).copy(part, axis + 1, fill);
      }
    }
  }
}
