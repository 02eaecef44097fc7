package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.internal.memory.BufferPool;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * One column of a chunk, if it has no null and its rows differ in one axis at most. Such rows are
 * gathered with no look at each one's shape.
 *
 * @param shape the very same array for chunks that agree
 * @param offsets null if all rows have one size
 * @param width that of a row, or else of an offset
 * @param unit the bytes that an offset counts in
 * @param pooled what {@code data} is the start of, if that is a pool's
 */
@SuppressWarnings("ArrayRecordComponent") // Compared by identity.
public record ContiguousColumn(
    DType dtype,
    int[] shape,
    ByteBuffer data,
    @Nullable ByteBuffer offsets,
    int width,
    int unit,
    BufferPool.@Nullable Buffer pooled) {
  /** Returns where in the data a row starts, and the one before it ends. */
  int start(int row) {
    return offsets == null ? row * width : offsets.getInt(row * width) * unit;
  }
}
