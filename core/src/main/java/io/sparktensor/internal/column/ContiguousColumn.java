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
 * @param files null if the rows are in {@code data}. Else that has two ints for each row: where it
 *     starts, and in which of these
 */
@SuppressWarnings("ArrayRecordComponent") // Compared by identity.
public record ContiguousColumn(
    DType dtype,
    int[] shape,
    ByteBuffer data,
    @Nullable ByteBuffer offsets,
    int width,
    int unit,
    BufferPool.@Nullable Buffer pooled,
    ByteBuffer @Nullable [] files) {
  /** Returns the buffer that has a row. */
  public ByteBuffer source(int row) {
    return files == null ? data : files[data.getInt(row * Long.BYTES + Integer.BYTES)];
  }

  /** Returns where in its buffer a row starts. */
  public int start(int row) {
    if (files != null) {
      return data.getInt(row * Long.BYTES);
    }
    return offsets == null ? row * width : offsets.getInt(row * width) * unit;
  }

  /** Returns the bytes of some neighbouring rows. */
  int bytes(int row, int count) {
    return offsets == null ? count * width : start(row + count) - start(row);
  }
}
