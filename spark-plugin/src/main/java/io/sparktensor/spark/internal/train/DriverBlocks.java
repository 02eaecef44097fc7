package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.Source;
import io.sparktensor.internal.column.Threads;
import io.sparktensor.internal.load.Page;
import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.internal.load.RecordLayout;
import io.sparktensor.internal.load.Records;
import io.sparktensor.spark.internal.compat.DriverChannel;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.session.Hosts;
import io.sparktensor.spark.internal.source.scan.UnsafeLayout;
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
import org.apache.spark.JavaFutureActionWrapper;
import org.apache.spark.SimpleFutureAction;
import org.apache.spark.SparkJobInfo;
import org.apache.spark.SparkStageInfo;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.JavaSparkStatusTracker;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import scala.runtime.BoxedUnit;

/**
 * Streams a DataFrame to the driver in partition order. {@code toLocalIterator} would hold a whole
 * partition; here one task at a time sends pages as the driver makes room for them.
 */
public final class DriverPages implements Source<Records>, AutoCloseable {
  private static final long POLL_MILLIS = 250;

  /** Spark's job statistics lag by up to a second, so one look proves nothing. */
  private static final int STARVED_POLLS = 8;

  /**
   * The running jobs of all iterators, with the inbox that may be keeping each one's task waiting.
   */
  private static final Map<Object, PageInbox> JOBS = new ConcurrentHashMap<>();

  private final JavaRDD<RecordCursor> rows;
  private final StructType schema;
  private final Hosts hosts;
  private final @Nullable String key;
  private final RecordLayout layout;
  private final PageInbox inbox;
  private final DriverChannel channel;
  private final CountDownLatch jobsEnded = new CountDownLatch(1);

  public DriverPages(
      JavaRDD<RecordCursor> rows, StructType schema, Hosts hosts, @Nullable String key) {
    this.rows = rows;
    this.schema = schema;
    this.hosts = hosts;
    this.key = key;
    this.layout = new UnsafeLayout(schema);
    this.inbox = new PageInbox(rows.getNumPartitions());
    this.channel = new DriverChannel(rows.context(), inbox);
  }

  /** Starts on one of {@code threads}. Closing those cancels the running job. */
  public void start(Threads threads) {
    threads.start("jobs", this::runJobs);
  }

  RecordLayout layout() {
    return layout;
  }

  /** Returns the share of the partitions that have been read to their end. */
  double fractionRead() {
    return inbox.fractionTaken();
  }

  @Override
  public @Nullable Records next() {
    try {
      byte[] page = inbox.take();
      if (page == null) {
        // The last task's counts arrive with its end, after its last page.
        jobsEnded.await();
        return null;
      }
      return Page.of(layout, page);
    } catch (InterruptedException e) {
      throw Failures.rethrow(e);
    }
  }

  @Override
  public void close() {
    inbox.fail(new CancellationException("The iterator is closed."));
    channel.close();
  }

  private void runJobs() {
    try {
      for (PageInbox.Position next = inbox.awaitRoom(); next != null; next = inbox.awaitRoom()) {
        run(next);
      }
    } catch (Throwable failure) {
      inbox.fail(failure);
    } finally {
      jobsEnded.countDown();
    }
  }

  private void run(PageInbox.Position from) throws InterruptedException, ExecutionException {
    SimpleFutureAction<BoxedUnit> job =
        rows.context()
            .submitJob(
                rows.rdd(),
                new PageSender(channel.name(), schema, hosts, key, from.partition(), from.pages()),
                Scala.seq(List.<Object>of(from.partition())),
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
                id -> Optional.ofNullable(JOBS.get(id)).filter(PageInbox::isHoldingTask).isEmpty())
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
