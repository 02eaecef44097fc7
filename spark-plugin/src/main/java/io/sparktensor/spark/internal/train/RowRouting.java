package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.compat.Jobs;
import java.util.Collections;
import java.util.List;
import org.apache.spark.Partition;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.storage.StorageLevel;
import scala.reflect.ClassTag$;

/** How a load's rows reach its workers. */
enum RowRouting {
  /** With no exchange, each worker reads its own partitions. */
  OWN,
  /** A lone worker reads the files of a plain scan itself, on its threads. */
  SCANNED,
  /**
   * Any other query of a lone worker runs on the whole cluster first, and leaves its blocks there.
   */
  STORED,
  SHUFFLED;

  static RowRouting of(LoaderSpec.Planned plan, int workers, int partitions) {
    if (!plan.load().options().exchange) {
      return OWN;
    }
    return workers > 1
        ? SHUFFLED
        : plan.query().isPlainScan() || partitions <= 1 ? SCANNED : STORED;
  }

  /** Returns what the workers read. */
  RDD<?> send(JavaRDD<RowReader> rows, LoaderSpec load, int workers) {
    return switch (this) {
      case OWN, SCANNED -> rows.rdd();
      case SHUFFLED -> BlockExchange.send(rows, load, new Exchange(load.options().seed, workers));
      case STORED ->
          JavaRDD.fromRDD(
                  rows.mapPartitionsWithIndex(
                          (partition, only) -> load.encoded(only.next(), partition), false)
                      .rdd(),
                  ClassTag$.MODULE$.<byte[]>apply(byte[].class))
              .persist(StorageLevel.DISK_ONLY())
              .rdd();
    };
  }

  /** Runs what must be done before the workers start. Spark itself sees to a shuffle. */
  void prepare(RDD<?> sent) {
    if (this == STORED) {
      Jobs.cancellable(
          sent.context(),
          sent.toJavaRDD().mapPartitions(blocks -> Collections.emptyIterator())::count);
    }
  }

  /** Fills a worker's spool, and seals it. */
  void receive(WorkerSlots.Slot slot, int input, LoaderSpec load, int workers, Spool spool) {
    LoadOptions options = load.options();
    List<Partition> partitions = slot.partitions().get(input);
    Exchange.Stretch stretch = null;
    switch (this) {
      case OWN, SCANNED ->
          load.fill(
              spool,
              partitions.stream().map(Partition::index).toList(),
              this == OWN ? 1 : options.threadCount(load.hosts().current()),
              i -> slot.<RowReader>read(input, partitions.get(i)).next());
      case STORED ->
          partitions.forEach(
              partition ->
                  slot.<byte[]>read(input, partition)
                      .forEachRemaining(
                          bytes -> spool.add(BlockBytes.decode(spool.schema(), bytes))));
      case SHUFFLED ->
          stretch = BlockExchange.receive(slot, input, new Exchange(options.seed, workers), spool);
    }
    if (this == OWN) {
      options.sealInOrder(spool);
    } else {
      options.sealExchanged(spool, stretch);
    }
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
