package io.sparktensor.internal.load;

import io.sparktensor.internal.column.Source;
import io.sparktensor.internal.memory.BufferPool;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** Takes records from the engine into reused pages, with one copy each. */
public final class Pager implements Source<Records> {
  private static final int PAGE_BYTES = 1 << 20;
  private static final int MAX_ROWS = 4096;

  private final Framer records;
  private final BufferPool pool;
  private final int maxRows;

  /**
   * @param maxRows ends a page early, so that a slow query's first batch need not wait for more
   */
  public Pager(Framer records, BufferPool pool, int maxRows) {
    this.records = records;
    this.pool = pool;
    this.maxRows = Math.min(maxRows, MAX_ROWS);
  }

  @Override
  public @Nullable Page next() {
    int size = records.peek();
    if (size < 0) {
      return null;
    }
    // Room for the rows that are likely to come, so that a batch holds little more than its own.
    int capacity = (int) Math.max(size, Math.min(PAGE_BYTES / size, 2L * maxRows) * size);
    BufferPool.Block block = pool.acquire(capacity);
    ByteBuffer buffer = block.bytes();
    int[] frames = new int[Math.min(maxRows, buffer.capacity() / Framer.FRAME)];
    int rows = 0;
    int at = 0;
    while (size >= 0 && size <= buffer.capacity() - at) {
      frames[rows++] = at;
      records.take(buffer, at);
      at += size;
      size = rows < frames.length ? records.peek() : -1;
    }
    return new Page(records.layout(), buffer, frames, rows, () -> pool.release(block));
  }
}
