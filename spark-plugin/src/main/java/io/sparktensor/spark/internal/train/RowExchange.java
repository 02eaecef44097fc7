package io.sparktensor.spark.internal.train;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.internal.column.Flattening;
import io.sparktensor.internal.load.Exchange;
import io.sparktensor.internal.load.Framer;
import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.internal.load.Spool;
import io.sparktensor.internal.tensor.View;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.spark.HashPartitioner;
import org.apache.spark.Partition;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import scala.Tuple2;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/**
 * Carries an {@link Exchange} out as one Spark shuffle: a partition per bucket, and one for counts.
 */
final class RowExchange {
  private RowExchange() {}

  @SuppressWarnings("unchecked")
  static RDD<?> send(JavaRDD<RecordCursor> rows, Load load, Exchange exchange) {
    JavaRDD<Tuple2<Integer, byte[]>> keyed =
        rows.mapPartitionsWithIndex(
            (partition, each) -> keyed(load.framer(each, partition), exchange), false);
    // With these exact tags Spark shuffles by Kryo, whatever serializer is configured.
    ClassTag<Integer> ints = (ClassTag<Integer>) (ClassTag<?>) ClassTag$.MODULE$.Int();
    return JavaPairRDD.fromRDD(keyed.rdd(), ints, ClassTag$.MODULE$.<byte[]>apply(byte[].class))
        .partitionBy(new HashPartitioner(exchange.buckets() + 1))
        .rdd();
  }

  private static Iterator<Tuple2<Integer, byte[]>> keyed(Framer records, Exchange exchange) {
    long[] counts = new long[exchange.buckets()];
    AtomicBoolean counted = new AtomicBoolean();
    return Flattening.of(
        () -> {
          byte[] framed = records.next();
          if (framed != null) {
            int bucket = exchange.bucketOf(framed);
            counts[bucket]++;
            return List.of(new Tuple2<>(bucket, framed));
          }
          return counted.getAndSet(true)
              ? null
              : List.of(new Tuple2<>(counts.length, Tensor.of(counts).toBytes()));
        });
  }

  /** Fills a worker's spool, and seals it. */
  static void receive(WorkerSlots.Slot slot, int input, Exchange exchange, Spool spool) {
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
          .forEachRemaining(row -> spool.add(View.wrap(row._2())));
    }
    spool.seal(stretch);
  }
}
