package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.internal.memory.BufferPool;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * One column of a chunk that has no null, and whose rows differ in one axis at most. Such rows are
 * gathered without reading each one's shape.
 *
 * @param shape the same array instance for all chunks that have this shape
 * @param offsets null if all rows have one size
 * @param width the bytes of a row or, if there are offsets, of one offset
 * @param unit the number of bytes that an offset counts in
 * @param pooled the pooled buffer that {@code data} is the start of, if any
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
