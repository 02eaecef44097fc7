package io.sparktensor.spark.internal.udf;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.memory.BufferPool;
import org.jspecify.annotations.Nullable;

/** Reads a partition into blocks that end between batches, so that a batch is a view of one. */
final class BatchBlocks implements PullIterator<Block> {
  /**
   * How long to read more batches into one block. A slow query's blocks are thus one batch each,
   * since a limit may need no more.
   */
  private static final long MAX_WAIT_NANOS = 2_000_000;

  private final RowReader reader;
  private final BatchOptions batching;
  private final long blockBytes;
  private final BufferPool pool;
  private final BlockBuilder builder;
  private boolean more = true;

  BatchBlocks(RowReader reader, BatchOptions batching, long blockBytes) {
    this.reader = reader;
    this.batching = batching;
    this.blockBytes = blockBytes;
    this.pool = batching.environments().taskPool();
    this.builder = new BlockBuilder(batching.blocksOf(batching.schema()), pool);
    builder.expect(batching.batchSize(), batching.maxBytes());
  }

  @Override
  public @Nullable Block next() {
    long start = System.nanoTime();
    int size = batching.batchSize();
    while (more && wantsMore(start)) {
      more = reader.read(builder, size - builder.rows() % size, batching.maxBytes(), null);
    }
    if (builder.rows() == 0) {
      // One task may read hundreds of partitions.
      pool.drain();
      return null;
    }
    builder.expect(builder.rows(), batching.maxBytes());
    return builder.finish();
  }

  private boolean wantsMore(long start) {
    if (builder.rows() == 0 || builder.bytes() >= batching.maxBytes()) {
      return builder.rows() == 0;
    }
    return builder.rows() % batching.batchSize() != 0
        || (builder.bytes() + builder.rows() < blockBytes
            && System.nanoTime() - start < MAX_WAIT_NANOS);
  }
}
