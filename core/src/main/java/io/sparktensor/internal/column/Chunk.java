package io.sparktensor.internal.column;

import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import org.jspecify.annotations.Nullable;

/** Rows in any layout: Java objects, a tensor or a block. Collation reads them in place. */
public interface Chunk {
  int rows();

  /** Returns about how much memory a row takes. */
  long bytes(int row);

  /** Returns about how much memory some neighbouring rows take. */
  default long bytes(int from, int to) {
    long sum = 0;
    for (int row = from; row < to; row++) {
      sum += bytes(row);
    }
    return sum;
  }

  /**
   * Points {@code pointer} at the numbers of one value, and returns false if it is null.
   *
   * @param fill what a null inside a list becomes; without it, such a null is an error
   */
  boolean locate(int column, int row, RowPointer pointer, @Nullable TensorView fill);

  /** Returns one value as a Java object. */
  @Nullable Object value(int column, int row);

  /** Converts a value that is a Scala sequence, or the like, to a {@code List}. */
  default Object listed(Object value) {
    return value;
  }

  /** Returns a column's buffers if it is a {@link ContiguousColumn}, and else null. */
  default @Nullable ContiguousColumn contiguous(int column) {
    return null;
  }

  /**
   * Keeps the chunk's memory until one more {@link #release}, and returns false if it needs none. A
   * new chunk is held once.
   */
  default boolean retain() {
    return false;
  }

  default void release() {}
}
