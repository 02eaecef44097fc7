package io.sparktensor.internal.column;

import io.sparktensor.TensorException;
import org.jspecify.annotations.Nullable;

/** Cuts a stream of chunks into batches, bounded by rows and by bytes. It copies nothing. */
public final class Batcher implements PullIterator<RowSelection> {
  /** What to do when the next row would take a batch past the byte limit. */
  public enum Overflow {
    /** End the batch early. A row that is too large by itself is a batch of one. */
    SPLIT,
    /** Fail, because a smaller batch would change what a model learns. */
    REFUSE
  }

  private final PullIterator<Chunk> input;
  private final int batchSize;
  private final long maxBytes;
  private final Overflow overflow;
  private @Nullable Chunk chunk;
  private int row;
  private long position;

  public Batcher(PullIterator<Chunk> input, int batchSize, long maxBytes, Overflow overflow) {
    this.input = input;
    this.batchSize = batchSize;
    this.maxBytes = maxBytes;
    this.overflow = overflow;
  }

  public static TensorException tooLarge(int batchSize, int rows, long maxBytes) {
    return new TensorException(
        "A batch of %d rows is over the limit of %d bytes after %d of them. Lower batchSize, or raise maxBatchBytes."
            .formatted(batchSize, maxBytes, rows));
  }

  @Override
  public @Nullable RowSelection next() {
    RowSelection batch = new RowSelection(position, batchSize);
    boolean nearLimit = false;
    while (batch.size() < batchSize) {
      Chunk current = currentChunk();
      if (current == null) {
        break;
      }
      int end = row + Math.min(current.rows() - row, batchSize - batch.size());
      // Row by row only near the limit.
      long all = nearLimit || end == row + 1 ? Long.MAX_VALUE : current.bytes(row, end);
      if (all < maxBytes - batch.bytes()) {
        batch.addAll(current, row, end, all);
        row = end;
        continue;
      }
      nearLimit |= end > row + 1;
      long bytes = current.bytes(row);
      if (batch.bytes() + bytes > maxBytes) {
        if (overflow == Overflow.REFUSE) {
          throw tooLarge(batchSize, batch.size() + 1, maxBytes);
        }
        if (batch.size() > 0) {
          break;
        }
      }
      batch.add(current, row++, bytes);
    }
    position += batch.size();
    // Its memory is then free as soon as the batch is closed, while it is still in the cache.
    releaseIfUsedUp();
    return batch.size() == 0 ? null : batch;
  }

  private @Nullable Chunk currentChunk() {
    while (chunk == null || row == chunk.rows()) {
      releaseIfUsedUp();
      row = 0;
      chunk = input.next();
      if (chunk == null) {
        return null;
      }
    }
    return chunk;
  }

  private void releaseIfUsedUp() {
    if (chunk != null && row == chunk.rows()) {
      chunk.release();
      chunk = null;
    }
  }
}
