package io.sparktensor.internal.block;

import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The memory of the block that is being built: how much it has used, and how its buffers grow. */
final class BlockMemory {
  /** Smaller buffers are on the heap, where they cost less than in a pool. */
  private static final int POOLED = 32 << 10;

  /** The size that a file declares is trusted only once this many bytes have really come. */
  private static final int TRUSTED = 4 << 20;

  private final @Nullable BufferPool pool;
  long used;
  int rows;
  int lastRows;
  int expectedRows;
  long expectedLimit;
  boolean copiesLinkedRows;

  /** With no pool, blocks are on the heap. */
  BlockMemory(@Nullable BufferPool pool) {
    this.pool = pool;
  }

  /** One growing buffer. */
  final class Bytes {
    ByteBuffer buffer = BlockColumn.NONE;
    int size;
    BufferPool.@Nullable Buffer pooled;
    private int lastSize;

    /** The size that its file declares, or 0. */
    long expected;

    /** Adds bytes of any contents, which may replace the buffer, and returns where they start. */
    int extend(long more) {
      used += more;
      if (more > buffer.capacity() - size) {
        grow(size + more);
      }
      size += (int) more;
      return size - (int) more;
    }

    void put(ByteBuffer source, int from, int length) {
      int at = extend(length);
      buffer.put(at, source, from, length);
    }

    /** Adds the low bytes of a number. */
    void put(long bits, int width) {
      int at = extend(width);
      switch (width) {
        case 1 -> buffer.put(at, (byte) bits);
        case 2 -> buffer.putShort(at, (short) bits);
        case 4 -> buffer.putInt(at, (int) bits);
        default -> buffer.putLong(at, bits);
      }
    }

    /** Returns what was added, and starts anew. A pool's buffer goes to {@code held}. */
    ByteBuffer take(List<BufferPool.Buffer> held) {
      ByteBuffer taken =
          size == 0 ? BlockColumn.NONE : buffer.slice(0, size).order(ByteOrder.LITTLE_ENDIAN);
      if (pooled != null) {
        held.add(pooled);
      }
      used -= size;
      lastSize = size;
      buffer = BlockColumn.NONE;
      pooled = null;
      size = 0;
      return taken;
    }

    private void grow(long needed) {
      if (needed > Shapes.MAX_BYTES) {
        throw Shapes.tooLarge("A column of " + needed + " bytes");
      }
      long wanted = Math.max(needed, Math.max(256, 2L * size));
      if (needed >= TRUSTED && expected >= needed) {
        wanted = expected;
      } else if (size == 0 && expectedRows > 0 && expectedRows == lastRows) {
        // With an eighth to spare for rows that vary.
        wanted = Math.max(needed, lastSize + lastSize / 8L);
      } else if (wanted >= POOLED && expectedRows > rows) {
        // Straight to the likely size, so that a large block is not copied as it grows.
        double scale =
            Math.min((double) expectedRows / (rows + 1), (double) expectedLimit / (double) used);
        wanted = Math.max((long) ((double) needed * scale), needed + size / 4);
      }
      int capacity = (int) Math.min(wanted, Shapes.MAX_BYTES);
      BufferPool.Buffer next = pool == null || capacity < POOLED ? null : pool.acquire(capacity);
      buffer =
          (next == null ? TensorView.wrap(new byte[capacity]) : next.bytes())
              .put(0, buffer, 0, size);
      if (pooled != null) {
        pooled.release();
      }
      pooled = next;
    }
  }
}
