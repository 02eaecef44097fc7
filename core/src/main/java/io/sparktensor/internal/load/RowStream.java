package io.sparktensor.internal.load;

import io.sparktensor.internal.column.Source;
import org.jspecify.annotations.Nullable;

/** Takes chunks apart into rows that can be kept for any time. */
final class RowStream implements Source<Records> {
  private final Source<Records> chunks;
  private @Nullable Records chunk;
  private int row;

  RowStream(Source<Records> chunks) {
    this.chunks = chunks;
  }

  @Override
  public @Nullable Records next() {
    while (chunk == null || row == chunk.rows()) {
      if (chunk != null) {
        chunk.release();
      }
      row = 0;
      chunk = chunks.next();
      if (chunk == null) {
        return null;
      }
    }
    return chunk.detach(row++);
  }
}
