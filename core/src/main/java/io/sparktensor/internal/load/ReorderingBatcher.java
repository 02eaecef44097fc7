package io.sparktensor.internal.load;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.memory.BufferPool;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * Batches rows through a shuffle buffer, length buckets, or both. A bucket becomes a batch when it
 * is full, or at the end. With no element budget, there is one bucket.
 */
final class ReorderingBatcher implements PullIterator<RowSelection>, AutoCloseable {
  private static final long HEAP_BYTES = 32 << 20;

  private final PullIterator<RowSelection> input;
  private final PullIterator<HeldRows.Row> rows;
  private final LoadOptions options;
  private final @Nullable BufferPool pool;
  private final HeldRows held;
  private final TreeMap<Integer, Bucket> buckets = new TreeMap<>();
  private @Nullable RowSelection piece;
  private int taken;
  private long position;

  private static final class Bucket {
    final List<HeldRows.Row> rows = new ArrayList<>();
    final List<Block> moved = new ArrayList<>();
    long bytes;
    long movedBytes;
    int movedRows;
  }

  /**
   * The input's rows must be in blocks that need no release.
   *
   * @param pool takes a large batch while it is filled; null if the rows are not on the heap
   */
  ReorderingBatcher(
      PullIterator<RowSelection> input, @Nullable BufferPool pool, LoadOptions options, long seed) {
    this.input = input;
    this.options = options;
    this.pool = pool;
    this.held = new HeldRows(options, pool != null);
    this.rows =
        options.shuffle == LoadOptions.Shuffle.BUFFER
            ? new ShuffleBuffer(this::take, options.bufferBytes, seed)
            : this::take;
  }

  private HeldRows.@Nullable Row take() {
    if (piece == null || taken == piece.size()) {
      piece = input.next();
      taken = 0;
    }
    if (piece == null) {
      return null;
    }
    HeldRows.Row row = new HeldRows.Row((Block) piece.chunk(taken), piece.row(taken));
    taken++;
    held.add(row);
    return row;
  }

  @Override
  public @Nullable RowSelection next() {
    ElementBudget budget = options.budget;
    for (HeldRows.Row row = rows.next(); row != null; row = rows.next()) {
      int longest =
          budget == null ? 0 : budget.bucketOf((int) row.metadata(MetadataColumn.ELEMENTS));
      int full = fullSize(longest);
      Bucket bucket = buckets.computeIfAbsent(longest, unused -> new Bucket());
      bucket.rows.add(row);
      bucket.bytes += row.bytes();
      if (bucket.bytes > options.maxBatchBytes) {
        throw Batcher.tooLarge(full, bucket.rows.size(), options.maxBatchBytes);
      }
      if (budget == null) {
        // The batch that is being filled is no part of the buffer.
        held.remove(row);
        if (pool != null && bucket.bytes - bucket.movedBytes > HEAP_BYTES) {
          moveOffHeap(bucket, pool);
        }
      }
      if (bucket.rows.size() == full) {
        buckets.remove(longest);
        return toBatch(bucket);
      }
    }
    return buckets.isEmpty() ? null : toBatch(buckets.pollFirstEntry().getValue());
  }

  private static void moveOffHeap(Bucket bucket, BufferPool pool) {
    List<HeldRows.Row> rows = bucket.rows.subList(bucket.movedRows, bucket.rows.size());
    BlockBuilder builder = new BlockBuilder(rows.get(0).block.schema(), pool);
    builder.expect(rows.size(), bucket.bytes - bucket.movedBytes);
    rows.forEach(row -> builder.add(row.block, row.index, row.index + 1));
    Block block = builder.finish();
    for (int i = 0; i < rows.size(); i++) {
      rows.set(i, new HeldRows.Row(block, i));
    }
    bucket.moved.add(block);
    bucket.movedRows = bucket.rows.size();
    bucket.movedBytes = bucket.bytes;
  }

  /** Returns whether a batch of this one's has all the rows that its bucket takes. */
  boolean isFull(RowSelection batch) {
    ElementBudget budget = options.budget;
    return batch.size()
        == fullSize(
            budget == null
                ? 0
                : budget.bucketOf(
                    (int)
                        ((Block) batch.chunk(0)).metadata(MetadataColumn.ELEMENTS, batch.row(0))));
  }

  private int fullSize(int longest) {
    return options.budget == null
        ? options.maxRows()
        : options.budget.rowsPerBatch(longest, options.maxRows());
  }

  private RowSelection toBatch(Bucket bucket) {
    RowSelection batch =
        new RowSelection(options.budget == null ? position : 0, bucket.rows.size());
    for (HeldRows.Row row : bucket.rows) {
      batch.add(row.block, row.index, row.bytes());
      if (options.budget != null) {
        held.remove(row);
      }
    }
    bucket.moved.forEach(Block::release);
    position += batch.size();
    return batch;
  }

  @Override
  public void close() {
    held.close();
    buckets.clear();
  }
}
