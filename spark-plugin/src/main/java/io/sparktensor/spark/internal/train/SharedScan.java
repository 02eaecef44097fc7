package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.LinkedFiles;
import io.sparktensor.internal.block.RowDealer;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.RowsToBlocks;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.compat.Tasks;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntFunction;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Takes a plain scan's rows to several workers with no Spark shuffle. On each executor, the first
 * worker reads all files, and fills the spools of the workers there. Each gets the same rows as
 * through the shuffle, so the choice between the two may depend on the cluster.
 */
final class SharedScan {
  private static final Logger LOG = LoggerFactory.getLogger(SharedScan.class);

  /** Each reads every file, so with more of them a shuffle moves fewer bytes. */
  private static final int MOST_EXECUTORS = 2;

  /** This JVM's spools that wait for their rows, by the name that their worker tells the others. */
  private static final Map<String, Spool> WAITING = new ConcurrentHashMap<>();

  private final DataFrameLoaderSpec spec;
  private final Worker worker;
  private final int partitions;
  private final IntFunction<RowReader> open;
  private final BlockSchema schema;

  /** Spark runs no worker of several again, so reads are repeated here as often as a task is. */
  private final int attempts = SparkEnv.get().conf().getInt("spark.task.maxFailures", 4);

  SharedScan(DataFrameLoaderSpec spec, Worker worker, int partitions, IntFunction<RowReader> open) {
    this.spec = spec;
    this.worker = worker;
    this.partitions = partitions;
    this.open = open;
    this.schema = spec.blockSchema(true);
  }

  /** Returns whether the footers tell every row's id, and few executors would read the files. */
  static boolean suits(DataFrameLoaderSpec spec) {
    SparkContext spark = spec.spark.sparkContext();
    // The driver is listed beside the executors.
    return spec.options.key == null
        && spec.query.isPlainScan()
        && spark.getExecutorMemoryStatus().size() - 1 <= MOST_EXECUTORS;
  }

  /** Returns once all workers have their rows. Each must call it. */
  void fill(Spool own) {
    String name = UUID.randomUUID().toString();
    WAITING.put(name, own);
    try {
      List<String> names = worker.allGather().apply(name);
      NavigableMap<Integer, Spool> here = new TreeMap<>();
      for (int rank = 0; rank < names.size(); rank++) {
        Spool spool = WAITING.get(names.get(rank));
        if (spool != null) {
          here.put(rank, spool);
        }
      }
      if (here.firstKey() == worker.rank()) {
        scanInto(here);
      }
      List<String> unused = worker.allGather().apply("");
    } finally {
      WAITING.remove(name);
    }
  }

  private void scanInto(Map<Integer, Spool> spools) {
    TaskEnvironment environment = spec.environment();
    Integer given = spec.options.threads;
    int threads = spools.size() * (given == null ? environment.cores().getAsInt() : given);
    try (LinkedFiles links = new LinkedFiles(Cluster::newLocalFile);
        TaskResources resources =
            new TaskResources(environment, Math.max(2, threads), PageableMemory.INSTANCE)) {
      spools.values().forEach(spool -> spool.hold(links));
      BufferPool pool = resources.pool();
      RowDealer.IdRange[] ids = new RowDealer.IdRange[partitions];
      resources
          .threads()
          .parallel(
              partitions,
              i ->
                  ids[i] =
                      new RowDealer.IdRange(
                          RowsToBlocks.firstId(i), new Reading(i, pool, links).countRows()));
      RowDealer dealer =
          new RowDealer(new Exchange(spec.options.seed, worker.worldSize()), List.of(ids));
      resources
          .threads()
          .parallel(partitions, i -> dealer.deal(i, new Reading(i, pool, links), spools, pool));
    }
  }

  /** One partition's blocks, which start over after a failure. */
  private final class Reading implements PullIterator<Block> {
    private final int partition;
    private final BufferPool pool;
    private final LinkedFiles links;
    private @Nullable PullIterator<Block> blocks;
    private int failures;

    Reading(int partition, BufferPool pool, LinkedFiles links) {
      this.partition = partition;
      this.pool = pool;
      this.links = links;
    }

    /** Files that are left to Spark's reader are read to count them. */
    long countRows() {
      while (true) {
        try {
          RowReader reader = open.apply(partition);
          return reader.skipAll().orElseGet(() -> countByReading(reader));
        } catch (Exception e) { // Spark throws checked exceptions that it has not declared.
          startOver(e);
        }
      }
    }

    private long countByReading(RowReader reader) {
      PullIterator<Block> all = blocksOf(reader);
      long rows = 0;
      for (Block block = all.next(); block != null; block = all.next()) {
        rows += block.rows();
        block.release();
      }
      return rows;
    }

    @Override
    public @Nullable Block next() {
      while (true) {
        try {
          blocks = blocks == null ? blocksOf(open.apply(partition)) : blocks;
          return blocks.next();
        } catch (Exception e) {
          startOver(e);
        }
      }
    }

    private PullIterator<Block> blocksOf(RowReader reader) {
      return new RowsToBlocks(reader.linking(links), schema, spec.options, partition, pool);
    }

    /** Throws instead if the task is ending, or has no attempt left. */
    private void startOver(Exception failure) {
      Tasks.checkRunning(TaskContext.get());
      if (++failures >= attempts) {
        throw Failures.rethrow(failure);
      }
      LOG.warn("Partition {} is read again, after failure {}.", partition, failures, failure);
      blocks = null;
    }
  }
}
