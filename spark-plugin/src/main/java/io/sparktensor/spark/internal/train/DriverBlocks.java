package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Permutation;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.column.TaskThreads;
import io.sparktensor.internal.load.BatchSampler;
import io.sparktensor.internal.load.Epoch;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.spark.internal.compat.DriverChannel;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.source.scan.ShuffledFiles;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.IntUnaryOperator;
import java.util.stream.LongStream;
import org.apache.spark.JavaFutureActionWrapper;
import org.apache.spark.SimpleFutureAction;
import org.apache.spark.SparkJobInfo;
import org.apache.spark.SparkStageInfo;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.JavaSparkStatusTracker;
import org.jspecify.annotations.Nullable;
import scala.runtime.BoxedUnit;

/**
 * Streams a DataFrame to the driver in partition order. {@code toLocalIterator} would hold a whole
 * partition; here one task at a time sends blocks as the driver makes room for them.
 */
public final class DriverBlocks implements PullIterator<Block>, AutoCloseable {
  private static final long POLL_MILLIS = 250;

  /** A batch that is larger than this is collected in native memory, and not on the heap. */
  private static final long HEAP_BATCH_BYTES = 32 << 20;

  /** Spark's job statistics lag by up to a second, so one look proves nothing. */
  private static final int STARVED_POLLS = 8;

  /**
   * The running jobs of all iterators, with the inbox that may be keeping each one's task waiting.
   */
  private static final Map<Object, BlockInbox> JOBS = new ConcurrentHashMap<>();

  private final DataFrameLoaderSpec spec;
  private final BlockSchema schema;
  private final BlockInbox inbox;

  private final CountDownLatch jobsEnded = new CountDownLatch(1);

  private JavaRDD<RowReader> rows;
  private IntUnaryOperator order = IntUnaryOperator.identity();
  private @Nullable BufferPool pool;
  private int batchRows;
  private volatile @Nullable DriverChannel channel;

  public DriverBlocks(JavaRDD<RowReader> rows, DataFrameLoaderSpec spec) {
    this(rows, spec, spec.blockSchema(true));
  }

  DriverBlocks(JavaRDD<RowReader> rows, DataFrameLoaderSpec spec, BlockSchema schema) {
    this.rows = rows;
    this.spec = spec;
    this.schema = schema;
    this.inbox = new BlockInbox(rows.getNumPartitions());
  }

  /** Starts running Spark jobs on one of {@code threads}. Closing those cancels the running job. */
  void start(TaskThreads threads) {
    DriverChannel opened = new DriverChannel(rows.context(), inbox);
    channel = opened;
    threads.start("jobs", () -> runJobs(opened.name()));
  }

  /** Starts for a reader that holds {@code heldRows} rows at once, and releases the blocks. */
  void start(TaskResources resources, int heldRows) {
    pool = resources.pool();
    batchRows = heldRows;
    start(resources.threads());
  }

  /** Starts one epoch. Closing the result closes this. */
  public BatchSampler sampler(int epoch, TaskResources resources, StatsCounter counter) {
    LoadOptions options = spec.options;
    try {
      long seed = SeededHash.of(options.seed, SeededHash.BLOCKS, epoch, 0);
      if (options.streamOrder() == LoadOptions.StreamOrder.FILES
          && spec.query.hasIndependentFiles()) {
        rows = ShuffledFiles.of(rows, seed);
      } else if (options.streamOrder() != LoadOptions.StreamOrder.INPUT) {
        long[] shuffled = LongStream.range(0, rows.getNumPartitions()).toArray();
        new Permutation(shuffled.length, seed).apply(shuffled, shuffled.length);
        order = position -> (int) shuffled[position];
      }
      BatchSampler sampler =
          Epoch.ofStream(epoch, options, this, schema, 0, resources.pool(), counter).closing(this);
      start(resources, options.reorders() ? 0 : options.maxRows());
      return sampler;
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  public BlockSchema schema() {
    return schema;
  }

  /** Returns the share of the partitions that have been read to their end. */
  double fractionRead() {
    return inbox.fractionTaken();
  }

  @Override
  public @Nullable Block next() {
    try {
      byte[] block = inbox.take();
      if (block == null) {
        // The last task's counts arrive with its end, after its last block.
        jobsEnded.await();
        return null;
      }
      Block decoded = BlockBytes.decode(schema, block);
      return pool != null && (long) block.length * batchRows / decoded.rows() > HEAP_BATCH_BYTES
          ? BlockBytes.decode(schema, block, pool)
          : decoded;
    } catch (InterruptedException e) {
      throw Failures.rethrow(e);
    }
  }

  @Override
  public void close() {
    inbox.fail(new CancellationException("The iterator is closed."));
    Optional.ofNullable(channel).ifPresent(DriverChannel::close);
  }

  private void runJobs(String channelName) {
    try {
      for (BlockInbox.Position next = inbox.awaitRoom(); next != null; next = inbox.awaitRoom()) {
        run(channelName, next);
      }
    } catch (Throwable failure) {
      inbox.fail(failure);
    } finally {
      jobsEnded.countDown();
    }
  }

  private void run(String channelName, BlockInbox.Position from)
      throws InterruptedException, ExecutionException {
    int partition = order.applyAsInt(from.partition());
    SimpleFutureAction<BoxedUnit> job =
        rows.context()
            .submitJob(
                rows.rdd(),
                new BlockSender(
                    channelName, spec.withoutFunctions(), from.partition(), from.blocks()),
                Scala.seq(List.<Object>of(partition)),
                (index, finished) -> BoxedUnit.UNIT,
                () -> BoxedUnit.UNIT);
    Future<BoxedUnit> done = new JavaFutureActionWrapper<BoxedUnit, BoxedUnit>(job, unit -> unit);
    Object id = job.jobIds().head();
    JOBS.put(id, inbox);
    try {
      int starved = 0;
      while (!await(done)) {
        starved = inbox.isHoldingTask() && othersStarve() ? starved + 1 : 0;
        if (starved >= STARVED_POLLS) {
          inbox.dismiss();
        }
      }
    } finally {
      JOBS.remove(id, inbox);
      if (!job.isCompleted()) {
        job.cancel();
      }
    }
  }

  private static boolean await(Future<?> job) throws InterruptedException, ExecutionException {
    try {
      job.get(POLL_MILLIS, TimeUnit.MILLISECONDS);
      return true;
    } catch (TimeoutException stillRunning) {
      return false;
    }
  }

  /**
   * Returns whether there are jobs beside those of waiting iterators, and none has a task running.
   * A job started inside the user's loop may need the very slot that our waiting task holds.
   */
  private boolean othersStarve() {
    JavaSparkStatusTracker status =
        JavaSparkContext.fromSparkContext(rows.context()).statusTracker();
    int[] others =
        Arrays.stream(status.getActiveJobIds())
            .filter(
                id -> Optional.ofNullable(JOBS.get(id)).filter(BlockInbox::isHoldingTask).isEmpty())
            .toArray();
    return others.length > 0
        && Arrays.stream(others)
                .mapToObj(status::getJobInfo)
                .filter(Objects::nonNull)
                .map(SparkJobInfo::stageIds)
                .flatMapToInt(Arrays::stream)
                .mapToObj(status::getStageInfo)
                .filter(Objects::nonNull)
                .mapToInt(SparkStageInfo::numActiveTasks)
                .sum()
            == 0;
  }
}
