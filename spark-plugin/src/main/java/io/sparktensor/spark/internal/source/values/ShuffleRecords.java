package io.sparktensor.spark.internal.source.values;

import io.sparktensor.Tensor;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.BlockPartitioner;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.RowsToBlocks;
import io.sparktensor.internal.memory.BufferPool;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import scala.Tuple2;

/** Splits a partition's rows into Spark shuffle records: a bucket's number, and a block. */
public final class ShuffleRecords {
  private ShuffleRecords() {}

  /** Returns a loader's records. A last one, in an extra bucket, has each bucket's row count. */
  public static Iterator<Tuple2<Integer, byte[]>> of(
      RowReader rows,
      int partition,
      BlockSchema schema,
      LoadOptions options,
      BufferPool pool,
      Exchange exchange) {
    BlockPartitioner partitioner =
        new BlockPartitioner(
            new RowsToBlocks(rows, schema, options, partition, pool),
            exchange,
            schema,
            pool,
            false);
    AtomicBoolean owesCounts = new AtomicBoolean(true);
    return PullIterator.flatten(
        () -> {
          List<Tuple2<Integer, byte[]>> next = nextRecord(partitioner);
          return next == null && owesCounts.getAndSet(false)
              ? List.of(new Tuple2<>(exchange.buckets(), Tensor.of(partitioner.counts()).toBytes()))
              : next;
        });
  }

  public static Iterator<Tuple2<Integer, byte[]>> of(BlockPartitioner partitioner) {
    return PullIterator.flatten(() -> nextRecord(partitioner));
  }

  private static @Nullable List<Tuple2<Integer, byte[]>> nextRecord(BlockPartitioner partitioner) {
    BlockPartitioner.BucketBlock next = partitioner.next();
    if (next == null) {
      return null;
    }
    byte[] bytes = BlockBytes.encode(next.block());
    next.block().release();
    return List.of(new Tuple2<>(next.bucket(), bytes));
  }
}
