package io.sparktensor.internal.block;

import io.sparktensor.internal.column.PullIterator;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The sending side of an exchange: cuts a partition's blocks into one for each bucket. */
public final class BlockPartitioner implements PullIterator<BlockPartitioner.BucketBlock> {
  /** How much input is split at once: enough that many buckets still get sizeable blocks. */
  private static final long PENDING_BYTES = 8 << 20;

  private static final int PENDING_ROWS = 1 << 18;

  private final PullIterator<Block> input;
  private final Exchange exchange;
  private final BlockBuilder builder;
  private final long[] counts;
  private final List<Block> pending = new ArrayList<>();

  /** The pending rows by bucket, with the block in the high half and the row in the low. */
  private long[] sorted = {};

  private int[] ends = {};
  private int bucket;

  /** A block of one bucket, as {@link BlockBytes}. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  public record BucketBlock(int bucket, byte[] bytes) {}

  public BlockPartitioner(PullIterator<Block> input, Exchange exchange, BlockBuilder builder) {
    this.input = input;
    this.exchange = exchange;
    this.builder = builder;
    this.counts = new long[exchange.buckets()];
  }

  /** Returns the rows of each bucket so far. */
  public long[] counts() {
    return counts;
  }

  @Override
  public @Nullable BucketBlock next() {
    while (bucket < ends.length || readPending()) {
      int from = bucket == 0 ? 0 : ends[bucket - 1];
      int to = ends[bucket++];
      if (from < to) {
        builder.expect(to - from, PENDING_BYTES);
        for (int i = from; i < to; i++) {
          builder.add(
              pending.get((int) (sorted[i] >>> Integer.SIZE)),
              (int) sorted[i],
              (int) sorted[i] + 1);
        }
        Block block = builder.finish();
        byte[] bytes = BlockBytes.encode(block);
        block.release();
        counts[bucket - 1] += to - from;
        return new BucketBlock(bucket - 1, bytes);
      }
    }
    return null;
  }

  private boolean readPending() {
    pending.forEach(Block::release);
    pending.clear();
    long bytes = 0;
    int rows = 0;
    while (bytes < PENDING_BYTES && rows < PENDING_ROWS) {
      Block block = input.next();
      if (block == null) {
        break;
      }
      pending.add(block);
      bytes += block.bytes();
      rows += block.rows();
    }
    int[] next = new int[counts.length + 1];
    pending.forEach(block -> exchange.forEachBucket(block, (row, of) -> next[of + 1]++));
    for (int i = 1; i < next.length; i++) {
      next[i] += next[i - 1];
    }
    sorted = new long[rows];
    for (int i = 0; i < pending.size(); i++) {
      long high = (long) i << Integer.SIZE;
      exchange.forEachBucket(pending.get(i), (row, of) -> sorted[next[of]++] = high | row);
    }
    ends = Arrays.copyOf(next, rows == 0 ? 0 : counts.length);
    bucket = 0;
    return rows > 0;
  }
}
