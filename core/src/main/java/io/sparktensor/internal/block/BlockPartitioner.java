package io.sparktensor.internal.block;

import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.memory.BufferPool;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The sending side of an exchange: cuts a partition's blocks into one for each bucket. */
public final class BlockPartitioner implements PullIterator<BlockPartitioner.BucketBlock> {
  /** How much input is split at once: enough that many buckets still get sizeable blocks. */
  private static final long PENDING_BYTES = 8 << 20;

  /** Short rows are sorted faster if they are few, so only many buckets get the most. */
  private static final int PENDING_ROWS = 1 << 18;

  private static final int FEWEST_PENDING_ROWS = 1 << 15;
  private static final long ROWS_PER_BUCKET = 2048;

  private final PullIterator<Block> input;
  private final Exchange exchange;
  private final BlockBuilder builder;
  private final boolean sorts;
  private final long[] counts;
  private final SortedRows rows;
  private final List<Block> pending = new ArrayList<>();
  private int next;

  /** A block of one bucket, which the caller must release. */
  public record BucketBlock(int bucket, Block block) {}

  /**
   * Starts before the first block.
   *
   * @param sorts whether each block's rows are in the exchange's order, for a {@link RunMerger}.
   *     Otherwise they keep the input's
   */
  public BlockPartitioner(
      PullIterator<Block> input,
      Exchange exchange,
      BlockSchema schema,
      @Nullable BufferPool pool,
      boolean sorts) {
    this.input = input;
    this.exchange = exchange;
    this.builder = new BlockBuilder(schema, pool);
    this.rows = new SortedRows(schema, pool);
    this.sorts = sorts;
    this.counts = new long[exchange.buckets()];
  }

  /** Returns the rows of each bucket so far. */
  public long[] counts() {
    return counts;
  }

  @Override
  public @Nullable BucketBlock next() {
    if (next == rows.size() && !readPending()) {
      return null;
    }
    int from = next;
    int bucket = bucketAt(from);
    while (next < rows.size() && bucketAt(next) == bucket) {
      next++;
    }
    // With an eighth to spare for rows that vary.
    builder.expect(next - from + (next - from) / 8, PENDING_BYTES);
    rows.copy(from, next, builder);
    counts[bucket] += next - from;
    return new BucketBlock(bucket, builder.finish());
  }

  private int bucketAt(int index) {
    return sorts ? exchange.bucketOf(rows.key(index)) : (int) rows.key(index);
  }

  private boolean readPending() {
    pending.forEach(Block::release);
    pending.clear();
    rows.clear();
    next = 0;
    long bytes = 0;
    long most =
        Math.max(FEWEST_PENDING_ROWS, Math.min(PENDING_ROWS, ROWS_PER_BUCKET * counts.length));
    while (bytes < PENDING_BYTES && rows.size() < most) {
      Block block = input.next();
      if (block == null) {
        break;
      }
      list(block);
      pending.add(block);
      bytes += block.bytes();
    }
    rows.sort();
    return rows.size() > 0;
  }

  private void list(Block block) {
    ByteBuffer ids = block.metadataBuffer(MetadataColumn.ID);
    long key = exchange.key();
    for (int row = 0; row < block.rows(); row++) {
      long hash = SeededHash.of(key, ids.getLong(row * Long.BYTES));
      rows.addKey(sorts ? hash : exchange.bucketOf(hash));
    }
    rows.addRows(block, 0, block.rows());
  }
}
