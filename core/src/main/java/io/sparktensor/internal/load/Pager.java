package io.sparktensor.internal.load;

import io.sparktensor.internal.batch.Source;
import io.sparktensor.internal.memory.BufferPool;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** Takes records from the engine into reused pages, with one copy each and no look inside. */
public final class Pager implements Source<Page> {
  private static final int PAGE_BYTES = 1 << 20;
  private static final int UNREAD = -2;

  private final RecordCursor cursor;
  private final RecordLayout layout;
  private final BufferPool pool;
  private final int maxRows;
  private int length = UNREAD;

  /**
   * @param maxRows ends a page early, so that a slow query's first batch need not wait for more
   */
  public Pager(RecordCursor cursor, RecordLayout layout, BufferPool pool, int maxRows) {
    this.cursor = cursor;
    this.layout = layout;
    this.pool = pool;
    this.maxRows = Math.min(maxRows, PAGE_BYTES / Long.BYTES);
  }

  @Override
  public @Nullable Page next() {
    if (!hasRecord()) {
      return null;
    }
    // Whole records of this size, so that large ones waste no room.
    int framed = Page.FRAME + length;
    int capacity =
        framed > PAGE_BYTES / 16
            ? framed * Math.max(1, Math.min(maxRows, PAGE_BYTES / framed))
            : PAGE_BYTES;
    BufferPool.Block block = pool.acquire(capacity);
    ByteBuffer buffer = block.bytes();
    int[] starts = new int[maxRows];
    int rows = 0;
    int at = 0;
    while (rows < maxRows && hasRecord() && length <= capacity - at - Page.FRAME) {
      starts[rows++] = at;
      buffer.putInt(at, length);
      cursor.copyTo(buffer, at + Page.FRAME);
      at += Page.FRAME + length;
      length = UNREAD;
    }
    return new Page(layout, buffer, starts, rows, () -> pool.release(block));
  }

  private boolean hasRecord() {
    if (length == UNREAD) {
      length = cursor.advance();
    }
    return length >= 0;
  }
}
