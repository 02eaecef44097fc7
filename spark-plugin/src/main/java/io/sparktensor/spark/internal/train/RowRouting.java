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
import java.io.Serializable;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.function.IntFunction;
import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import scala.Tuple2;
import scala.collection.JavaConverters;

/**
 * Takes one DataFrame's rows to the workers' spools.
 *
 * @param sent the RDD that the workers read
 */
record RowRouting(DataFrameLoaderSpec spec, int workers, Route route, RDD<?> sent)
    implements Serializable {
  /** The JVM's default collector grows its heap for arrays of half a megabyte and more. */
  private static final long STORED_BYTES = 320 << 10;

  enum Route {
    /** With no exchange, each worker reads its own partitions. */
    OWN,
    /** A lone worker reads the files of a plain scan itself, on its threads. */
    SCANNED,
    /**
     * A lone worker's other queries run on the whole cluster first, and store their blocks there.
     */
    STORED,

    /** Several workers on few executors read the files of a plain scan: a {@link SharedScan}. */
    SHARED,
    /**
     * Otherwise, several workers get their rows through a Spark shuffle, as {@link Exchange}
     * describes.
     */
    SHUFFLED
  }

  static RowRouting of(DataFrameLoaderSpec spec, int workers) {
    JavaRDD<RowReader> rows = spec.readers();
    if (!spec.options.exchange) {
      return new RowRouting(spec, workers, Route.OWN, rows.rdd());
    }
    if (workers > 1 && SharedScan.suits(spec)) {
      return new RowRouting(spec, workers, Route.SHARED, rows.rdd());
    }
    if (workers > 1) {
      RDD<?> shuffled = shuffle(rows, spec, new Exchange(spec.options.seed, workers));
      return new RowRouting(spec, workers, Route.SHUFFLED, shuffled);
    }
    if (spec.query.isPlainScan() || rows.getNumPartitions() <= 1) {
      return new RowRouting(spec, workers, Route.SCANNED, rows.rdd());
    }
    JavaRDD<byte[]> blocks =
        rows.mapPartitionsWithIndex(
            (partition, only) -> spec.encoded(only.next(), partition, STORED_BYTES), false);
    return new RowRouting(spec, workers, Route.STORED, Cluster.store(blocks));
  }

  /** Returns the partitions that a worker may read. */
  List<Partition> partitionsOf(int rank) {
    return Arrays.stream(sent.partitions())
        .filter(partition -> route != Route.OWN || partition.index() % workers == rank)
        .toList();
  }

  /** Computes stored blocks before the workers start. Spark runs a shuffle's tasks by itself. */
  void prepare() {
    if (route == Route.STORED) {
      Jobs.cancellable(
          sent.context(),
          sent.toJavaRDD().mapPartitions(blocks -> Collections.emptyIterator())::count);
    }
  }

  /** Fills a worker's spool, and seals it. */
  void receive(Worker worker, List<Partition> partitions, Spool spool) {
    LoadOptions options = spec.options;
    TaskContext task = worker.task();
    IntFunction<RowReader> open = i -> this.<RowReader>read(partitions.get(i), task).next();
    Exchange.Stretch stretch = null;
    switch (route) {
      case OWN, SCANNED ->
          spec.fill(
              spool,
              partitions.stream().map(Partition::index).toList(),
              route == Route.OWN ? 1 : options.threadCount(spec.environment()),
              open);
      case SHARED -> new SharedScan(spec, worker, partitions.size(), open).fill(spool);
      case STORED -> {
        for (Partition partition : partitions) {
          this.<byte[]>read(partition, task)
              .forEachRemaining(bytes -> spool.add(BlockBytes.decode(spool.schema(), bytes)));
        }
      }
      case SHUFFLED -> stretch = receiveShuffled(task, worker.rank(), partitions, spool);
    }
    if (route == Route.OWN) {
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
                    exchange),
            false);
    return Cluster.shuffle(keyed, exchange.buckets() + 1).rdd();
  }

  /** Spools the buckets that hold a worker's rows, and returns which rows are its own. */
  private Exchange.Stretch receiveShuffled(
      TaskContext task, int rank, List<Partition> buckets, Spool spool) {
    Exchange exchange = new Exchange(spec.options.seed, workers);
    long[] counts = new long[exchange.buckets()];
    this.<Tuple2<Integer, byte[]>>read(buckets.get(counts.length), task)
        .forEachRemaining(
            pair -> {
              long[] more = Tensor.fromBytes(DType.INT64, pair._2()).toLongArray();
              Arrays.setAll(counts, bucket -> counts[bucket] + more[bucket]);
            });
    Exchange.Stretch stretch = exchange.stretch(rank, counts);
    for (Partition bucket : buckets.subList(stretch.firstBucket(), stretch.endBucket())) {
      this.<Tuple2<Integer, byte[]>>read(bucket, task)
          .forEachRemaining(pair -> spool.add(BlockBytes.decode(spool.schema(), pair._2())));
    }
    return stretch;
  }

  @SuppressWarnings({"unchecked", "deprecation"}) // Scala 2.12 has no scala.jdk.
  private <T> Iterator<T> read(Partition partition, TaskContext task) {
    return JavaConverters.asJavaIterator(((RDD<T>) sent).iterator(partition, task));
  }

  /** Deletes what was sent now, and not at some garbage collection on the driver. */
  void delete() {
    if (route == Route.SHUFFLED) {
      Cluster.deleteShuffle(sent);
    } else if (route == Route.STORED && !sent.context().isStopped()) {
      sent.unpersist(false);
    }
  }
}
