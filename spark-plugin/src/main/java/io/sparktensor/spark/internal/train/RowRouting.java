package io.sparktensor.spark.internal.train;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.source.values.ShuffleRecords;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.apache.spark.Partition;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.storage.StorageLevel;
import scala.Tuple2;
import scala.reflect.ClassTag$;

/** How a DataFrame's rows reach the workers' spools. */
enum RowRouting {
  /** With no exchange, each worker reads its own partitions. */
  OWN,
  /** A lone worker reads the files of a plain scan itself, on its threads. */
  SCANNED,
  /** A lone worker's other queries run on the whole cluster first, and store their blocks there. */
  STORED,

  /** Several workers get their rows through a Spark shuffle, as {@link Exchange} describes. */
  SHUFFLED;

  static RowRouting of(DataFrameLoaderSpec spec, int workers, int partitions) {
    if (!spec.options.exchange) {
      return OWN;
    }
    return workers > 1 ? SHUFFLED : spec.query.isPlainScan() || partitions <= 1 ? SCANNED : STORED;
  }

  /** Returns the RDD that the workers read. */
  RDD<?> send(JavaRDD<RowReader> rows, DataFrameLoaderSpec spec, int workers) {
    return switch (this) {
      case OWN, SCANNED -> rows.rdd();
      case SHUFFLED -> shuffle(rows, spec, new Exchange(spec.options.seed, workers));
      case STORED ->
          JavaRDD.fromRDD(
                  rows.mapPartitionsWithIndex(
                          (partition, only) -> spec.encoded(only.next(), partition), false)
                      .rdd(),
                  ClassTag$.MODULE$.<byte[]>apply(byte[].class))
              .persist(StorageLevel.DISK_ONLY())
              .rdd();
    };
  }

  /** Computes stored blocks before the workers start. Spark runs a shuffle's tasks by itself. */
  void prepare(RDD<?> sent) {
    if (this == STORED) {
      Jobs.cancellable(
          sent.context(),
          sent.toJavaRDD().mapPartitions(blocks -> Collections.emptyIterator())::count);
    }
  }

  /** Fills a worker's spool, and seals it. */
  void receive(
      WorkerSlots.Slot slot, int input, DataFrameLoaderSpec spec, int workers, Spool spool) {
    LoadOptions options = spec.options;
    List<Partition> partitions = slot.partitions().get(input);
    Exchange.Stretch stretch = null;
    switch (this) {
      case OWN, SCANNED ->
          spec.fill(
              spool,
              partitions.stream().map(Partition::index).toList(),
              this == OWN ? 1 : options.threadCount(spec.environment()),
              i -> slot.<RowReader>read(input, partitions.get(i)).next());
      case STORED ->
          partitions.forEach(
              partition ->
                  slot.<byte[]>read(input, partition)
                      .forEachRemaining(
                          bytes -> spool.add(BlockBytes.decode(spool.schema(), bytes))));
      case SHUFFLED ->
          stretch = receiveShuffled(slot, input, new Exchange(options.seed, workers), spool);
    }
    if (this == OWN) {
      options.sealInOrder(spool);
    } else {
      options.sealExchanged(spool, stretch);
    }
  }

  /** The shuffle has a partition for each bucket, and a last one for the buckets' row counts. */
  private static RDD<?> shuffle(
      JavaRDD<RowReader> rows, DataFrameLoaderSpec spec, Exchange exchange) {
    JavaRDD<Tuple2<Integer, byte[]>> keyed =
        rows.mapPartitionsWithIndex(
            (partition, only) ->
                ShuffleRecords.of(
                    only.next(),
                    partition,
                    spec.blockSchema(true),
                    spec.options,
                    spec.environments.taskPool(),
                    exchange,
                    true),
            false);
    return Cluster.shuffle(keyed, exchange.buckets() + 1).rdd();
  }

  /** Spools the buckets that hold a worker's rows, and returns which rows are its own. */
  private static Exchange.Stretch receiveShuffled(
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

  /** Deletes what was sent now, and not at some garbage collection on the driver. */
  void delete(RDD<?> sent) {
    if (this == SHUFFLED) {
      Cluster.deleteShuffle(sent);
    } else if (this == STORED && !sent.context().isStopped()) {
      sent.unpersist(false);
    }
  }
}
