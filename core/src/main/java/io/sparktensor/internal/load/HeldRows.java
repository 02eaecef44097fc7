package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.MetadataColumn;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The rows that wait in a shuffle buffer or in length buckets. It counts their heap against a limit
 * for the whole JVM, and moves a stream's last few rows out of a block, so that it can be freed.
 */
final class HeldRows implements AutoCloseable {
  /**
   * The heap that is counted for each row beyond its values. It decides what fits a shuffle buffer,
   * and so the order: it must never change.
   */
  static final int ROW_OVERHEAD = 192;

  private static final long SLACK = 4 << 20;
  private static final long JOINED_BYTES = 1 << 20;
  private static final AtomicLong TOTAL = new AtomicLong();

  /** A row's place, which changes when its block is compacted. */
  static final class Row {
    Block block;
    int index;
    private boolean gone;

    Row(Block block, int index) {
      this.block = block;
      this.index = index;
    }

    long metadata(MetadataColumn column) {
      return block.metadata(column, index);
    }

    long bytes() {
      return block.bytes(index);
    }
  }

  /** The rows that were held of one block on the heap. */
  private record Resident(Block block, List<Row> rows) {}

  private final long limit = Runtime.getRuntime().maxMemory() / 3;
  private final LoadOptions options;
  private final boolean onHeap;
  private final Deque<Resident> residents = new ArrayDeque<>();
  private long bytes;
  private long residentBytes;

  /** With {@code onHeap}, the rows' values are on the heap, and not in a spool. */
  HeldRows(LoadOptions options, boolean onHeap) {
    this.options = options;
    this.onHeap = onHeap;
  }

  void add(Row row) {
    if (change(cost(row)) > limit) {
      boolean buffer = options.shuffle == LoadOptions.Shuffle.BUFFER;
      throw new TensorException(
          "%s does not fit: the rows that this JVM's loaders hold may take %d bytes, a third of its heap. %s"
              .formatted(
                  buffer
                      ? "A shuffle buffer of " + options.bufferBytes + " bytes"
                      : "What waits in the length buckets",
                  limit,
                  buffer
                      ? "Use a smaller one, a larger heap, or shuffle(seed), which uses the disk."
                      : "Give fewer buckets or a batchSize, or use shuffle(seed), whose rows wait on disk."));
    }
    if (onHeap) {
      if (residents.isEmpty() || residents.getLast().block() != row.block) {
        compact(row.block.schema());
        settle(row.block, new ArrayList<>());
      }
      residents.getLast().rows().add(row);
    }
  }

  void remove(Row row) {
    row.gone = true;
    change(-cost(row));
  }

  /** Joins the rows that are left in the oldest blocks, which have the fewest, into new blocks. */
  private void compact(BlockSchema schema) {
    int left = residents.size();
    while (left > 0 && residentBytes > bytes + bytes / 3 + SLACK) {
      BlockBuilder joined = new BlockBuilder(schema, null);
      List<Row> moved = new ArrayList<>();
      for (; joined.bytes() < JOINED_BYTES && left > 0; left--) {
        Resident oldest = residents.removeFirst();
        residentBytes -= sizeOf(oldest.block());
        for (Row row : oldest.rows()) {
          if (!row.gone) {
            joined.add(row.block, row.index, row.index + 1);
            moved.add(row);
          }
        }
      }
      // Encoding and decoding trims the spare capacity of its buffers.
      Block block = BlockBytes.decode(schema, BlockBytes.encode(joined.finish()));
      for (int i = 0; i < moved.size(); i++) {
        // A row's size may differ in the new block's layout.
        Row row = moved.get(i);
        long before = cost(row);
        row.block = block;
        row.index = i;
        change(cost(row) - before);
      }
      settle(block, moved);
    }
  }

  private void settle(Block block, List<Row> rows) {
    residents.add(new Resident(block, rows));
    residentBytes += sizeOf(block);
  }

  private static long sizeOf(Block block) {
    return block.bytes() + (long) block.rows() * ROW_OVERHEAD;
  }

  private long cost(Row row) {
    return ROW_OVERHEAD + (onHeap ? row.bytes() : 0);
  }

  @Override
  public void close() {
    change(-bytes);
    residents.clear();
  }

  private long change(long amount) {
    bytes += amount;
    return TOTAL.addAndGet(amount);
  }
}
