package io.sparktensor.spark.internal.train;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.source.values.ShuffleRecords;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.Partition;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import scala.Tuple2;

/**
 * Carries an {@link Exchange} out as one Spark shuffle of blocks: a partition per bucket, and one
 * for counts.
 */
final class BlockExchange {
  private BlockExchange() {}

  static RDD<?> send(JavaRDD<RowReader> rows, LoaderSpec load, Exchange exchange) {
    JavaRDD<Tuple2<Integer, byte[]>> keyed =
        rows.mapPartitionsWithIndex(
            (partition, only) -> keyed(only.next(), partition, load, exchange), false);
    return Cluster.shuffle(keyed, exchange.buckets() + 1).rdd();
  }

  private static Iterator<Tuple2<Integer, byte[]>> keyed(
      RowReader rows, int partition, LoaderSpec load, Exchange exchange) {
    return ShuffleRecords.of(
        rows,
        partition,
        load.blockSchema(true),
        load.options(),
        load.hosts().taskPool(),
        exchange,
        true);
  }

  /** Fills a worker's spool, and returns which of its rows are this worker's. */
  static Exchange.Stretch receive(
      WorkerSlots.Slot slot, int input, Exchange exchange, Spool spool) {
    List<Partition> buckets = slot.partitions().get(input);
    long[] counts = new long[exchange.buckets()];
    slot.<Tuple2<Integer, byte[]>>read(input, buckets.get(counts.length))
        .forEachRemaining(
            sent -> {
              long[] more = Tensor.fromBytes(DType.INT64, sent._2()).toLongArray();
              Arrays.setAll(counts, bucket -> counts[bucket] + more[bucket]);
            });
    Exchange.Stretch stretch = exchange.stretch(slot.rank(), counts);
    for (Partition bucket : buckets.subList(stretch.firstBucket(), stretch.endBucket())) {
      slot.<Tuple2<Integer, byte[]>>read(input, bucket)
          .forEachRemaining(sent -> spool.add(BlockBytes.decode(spool.schema(), sent._2())));
    }
    return stretch;
  }
}
