package io.sparktensor.internal.block;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.memory.BufferPool;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Gives workers the very rows that an {@link Exchange} would, where all ids are known before any
 * row is read. It finds the hashes at which their stretches meet, so a row can go straight to its
 * worker's spool.
 */
public final class RowDealer {
  private static final int BIN_BITS = 16;

  /** Ids are hashed in runs of this length, whose short loops the JIT compiles early. */
  private static final int RUN = 1024;

  /** A worker's rows are collected up to a size that its spool writes as it is. */
  private static final long BLOCK_BYTES = 1 << 20;

  private static final int BLOCK_ROWS = 8192;

  /**
   * A thread collects about so much for all workers together. There are as many threads as workers,
   * so memory would otherwise grow with the square of their number.
   */
  private static final long THREAD_BYTES = 8 << 20;

  private final long key;
  private final List<IdRange> partitions;
  private final int workers;

  /** The least hash of each worker from rank 1 on, for those that have a row. */
  private final long[] borders;

  /** The ids of one partition's rows, which count up from {@code first}. */
  public record IdRange(long first, long rows) {}

  public RowDealer(Exchange exchange, List<IdRange> partitions) {
    this.key = exchange.key();
    this.partitions = partitions;
    this.workers = exchange.workers();
    long total = partitions.stream().mapToLong(IdRange::rows).sum();
    this.borders =
        hashesAt(
            IntStream.range(1, workers)
                .mapToLong(rank -> exchange.firstRow(rank, total))
                .filter(position -> position < total)
                .toArray());
  }

  /**
   * Returns the hashes at some positions of their order. They are counted in bins, so only the bins
   * that hold those positions are kept and sorted.
   */
  private long[] hashesAt(long[] positions) {
    long[] counts = new long[1 << BIN_BITS];
    forEachRun((first, end) -> count(first, end, counts));
    boolean[] kept = new boolean[counts.length];
    long[] amongKept = new long[positions.length];
    long seen = 0;
    long leftOut = 0;
    for (int bin = 0, next = 0; next < positions.length; bin++) {
      seen += counts[bin];
      for (; next < positions.length && positions[next] < seen; next++) {
        kept[bin] = true;
        amongKept[next] = positions[next] - leftOut;
      }
      leftOut += kept[bin] ? 0 : counts[bin];
    }
    LongStream.Builder near = LongStream.builder();
    forEachRun((first, end) -> collect(first, end, kept, near));
    long[] sorted = near.build().sorted().toArray();
    return Arrays.stream(amongKept).map(index -> sorted[(int) index]).toArray();
  }

  private interface Run {
    void accept(long first, long end);
  }

  private void forEachRun(Run action) {
    for (IdRange partition : partitions) {
      for (long id = partition.first, end = id + partition.rows; id < end; id += RUN) {
        action.accept(id, Math.min(end, id + RUN));
      }
    }
  }

  private void count(long first, long end, long[] counts) {
    for (long id = first; id < end; id++) {
      counts[binOf(SeededHash.of(key, id))]++;
    }
  }

  private void collect(long first, long end, boolean[] kept, LongStream.Builder hashes) {
    for (long id = first; id < end; id++) {
      long hash = SeededHash.of(key, id);
      if (kept[binOf(hash)]) {
        hashes.add(hash);
      }
    }
  }

  private static int binOf(long hash) {
    return (int) ((hash ^ Long.MIN_VALUE) >>> (Long.SIZE - BIN_BITS));
  }

  private int rankOf(long id) {
    long hash = SeededHash.of(key, id);
    int rank = 0;
    for (long border : borders) {
      rank += hash >= border ? 1 : 0;
    }
    return rank;
  }

  /**
   * Adds one partition's rows to the spools of some workers, and leaves out those of the others.
   * Several threads may call this at once.
   *
   * @param blocks the partition's, which are released. If they start over, as after a failed read,
   *     the rows that were dealt already are passed over
   * @param spools by rank
   */
  public void deal(
      int partition,
      PullIterator<Block> blocks,
      Map<Integer, Spool> spools,
      @Nullable BufferPool pool) {
    Share[] shares = new Share[workers];
    long blockBytes = Math.min(BLOCK_BYTES, THREAD_BYTES / Math.max(1, spools.size()));
    spools.forEach((rank, spool) -> shares[rank] = new Share(spool, blockBytes, pool));
    List<Share> served = spools.keySet().stream().map(rank -> shares[rank]).toList();
    IdRange range = partitions.get(partition);
    long next = range.first;
    for (Block block = blocks.next(); block != null; block = blocks.next()) {
      int from = (int) Math.min(next - block.id(0), block.rows());
      list(next, from, block.rows(), shares);
      next += block.rows() - from;
      for (Share share : served) {
        share.take(block);
      }
      block.release();
    }
    if (next - range.first != range.rows) {
      throw new TensorException(
          "Partition %d gave %d rows where its files had %d a moment before, so they are being changed. Load them once they are written."
              .formatted(partition, next - range.first, range.rows));
    }
    served.forEach(Share::flush);
  }

  private void list(long firstId, int from, int to, Share[] shares) {
    for (int row = from; row < to; row++) {
      Share share = shares[rankOf(firstId + row - from)];
      if (share != null) {
        share.list(row);
      }
    }
  }

  /** One worker's rows on their way to its spool. */
  private static final class Share {
    private final Spool spool;
    private final long blockBytes;
    private final BlockBuilder builder;
    private final int[] allColumns;

    /** Its rows of the block that is being dealt. */
    private int[] rows = new int[64];

    private int listed;

    Share(Spool spool, long blockBytes, @Nullable BufferPool pool) {
      this.spool = spool;
      this.blockBytes = blockBytes;
      this.builder = new BlockBuilder(spool.schema(), pool);
      this.allColumns = IntStream.range(0, spool.schema().layouts().size()).toArray();
      builder.expect(2 * BLOCK_ROWS, 2 * blockBytes);
    }

    void list(int row) {
      if (listed == rows.length) {
        rows = Arrays.copyOf(rows, 2 * listed);
      }
      rows[listed++] = row;
    }

    void take(Block block) {
      builder.add(block.select(spool.schema(), allColumns), rows, 0, listed);
      listed = 0;
      if (builder.rows() >= BLOCK_ROWS || builder.bytes() >= blockBytes) {
        flush();
      }
    }

    void flush() {
      if (builder.rows() > 0) {
        Block block = builder.finish();
        spool.add(block);
        block.release();
      }
    }
  }
}
