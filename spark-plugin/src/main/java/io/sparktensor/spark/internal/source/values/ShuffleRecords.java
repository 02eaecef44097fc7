package io.sparktensor.spark.internal.source.values;

import io.sparktensor.Tensor;
import io.sparktensor.internal.block.BlockBuilder;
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
import scala.Tuple2;

/** Splits a partition's rows into Spark shuffle records: a bucket's number, and a block. */
public final class ShuffleRecords {
  private ShuffleRecords() {}

  /** With {@code counted}, a last record in an extra bucket has each bucket's row count. */
  public static Iterator<Tuple2<Integer, byte[]>> of(
      RowReader rows,
      int partition,
      BlockSchema schema,
      LoadOptions options,
      BufferPool pool,
      Exchange exchange,
      boolean counted) {
    BlockPartitioner partitioner =
        new BlockPartitioner(
            new RowsToBlocks(rows, schema, options, partition, pool),
            exchange,
            new BlockBuilder(schema, pool));
    AtomicBoolean owesCounts = new AtomicBoolean(counted);
    return PullIterator.flatten(
        () -> {
          BlockPartitioner.BucketBlock block = partitioner.next();
          if (block != null) {
            return List.of(new Tuple2<>(block.bucket(), block.bytes()));
          }
          return owesCounts.getAndSet(false)
              ? List.of(new Tuple2<>(exchange.buckets(), Tensor.of(partitioner.counts()).toBytes()))
              : null;
        });
  }
}
