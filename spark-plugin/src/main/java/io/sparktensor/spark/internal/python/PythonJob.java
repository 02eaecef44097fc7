package io.sparktensor.spark.internal.python;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.load.SpoolShard;
import io.sparktensor.spark.internal.train.DataFrameLoaderSpec;
import io.sparktensor.spark.internal.train.Worker;
import io.sparktensor.spark.internal.train.WorkerInbox;
import io.sparktensor.spark.internal.train.WorkerJob;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.util.TaskCompletionListener;
import org.apache.spark.util.TaskFailureListener;

/** One call of {@code run_workers}. Python runs the workers, and takes their reports from here. */
public final class PythonJob implements AutoCloseable {
  private static final String REPORT = "report";
  private static final String REFUSAL = "refusal";

  private final SparkSession spark;
  private final int workers;
  private final Map<String, DataFrameLoaderSpec> specs = new LinkedHashMap<>();
  private final List<AutoCloseable> resources = new ArrayList<>();
  private final BlockingQueue<Report> reports = new LinkedBlockingQueue<>();
  private final CompletableFuture<Boolean> closed = new CompletableFuture<>();

  /**
   * A worker's pickled report. The worker waits for {@link #acknowledge}. An empty report means
   * that the worker has died.
   *
   * @param refusal what explains its death, as a stack trace starts, or else empty
   */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  public record Report(int rank, byte[] pickled, String refusal, CompletableFuture<Boolean> seen) {
    /** Writes the report to a file, and returns its size. Py4J would copy the bytes many times. */
    public int saveTo(String path) throws IOException {
      Files.write(Path.of(path), pickled);
      return pickled.length;
    }

    public void acknowledge(boolean listenerSucceeded) {
      seen.complete(listenerSucceeded);
    }
  }

  PythonJob(SparkSession spark, int workers) {
    this.spark = spark;
    this.workers = workers;
  }

  /** Refuses a cluster that cannot run the workers. Call it first, for {@link #onExecutors}. */
  public void checkCluster(boolean spools) {
    WorkerJob.check(spark, workers, spools);
  }

  public void add(String name, Dataset<Row> frame, String options) throws IOException {
    specs.put(name, PythonOptions.plan(name, frame, options));
  }

  /**
   * Returns an RDD whose tasks each give the path of a socket that is served until the task ends.
   */
  public JavaRDD<Object> onExecutors() {
    WorkerInbox.Listener listener =
        (rank, attempt, values) ->
            deliver(
                rank,
                (byte[]) requireNonNull(values.get(REPORT)),
                Objects.toString(values.get(REFUSAL), ""));
    WorkerJob job = new WorkerJob(spark, workers, specs.values(), listener);
    resources.add(job);
    return job.map(new Serve(specs));
  }

  /** Shards the rows on this machine, and returns the path of each rank's socket. */
  public List<String> onDriver() {
    List<Map<String, PythonLoader>> ranks =
        Stream.<Map<String, PythonLoader>>generate(HashMap::new).limit(workers).toList();
    specs.forEach(
        (name, spec) -> {
          List<SpoolShard> shards = spec.driverShards(workers);
          for (int rank = 0; rank < workers; rank++) {
            PythonLoader served = new PythonLoader(spec, shards.get(rank));
            resources.add(served);
            ranks.get(rank).put(name, served);
          }
        });
    List<String> paths = new ArrayList<>();
    for (Map<String, PythonLoader> data : ranks) {
      int rank = paths.size();
      ControlServer server =
          new ControlServer(data, pickled -> deliver(rank, pickled, ""), List::of);
      resources.add(server);
      paths.add(server.path());
    }
    return paths;
  }

  /** Waits for a report. After {@link #close}, it returns one with the rank -1. */
  public Report nextReport() throws InterruptedException {
    return reports.take();
  }

  private void deliver(int rank, byte[] pickled, String refusal) {
    Report report = new Report(rank, pickled, refusal, new CompletableFuture<>());
    reports.add(report);
    if (!report.seen().applyToEither(closed, succeeded -> succeeded).join()) {
      throw new TensorException(
          "The driver's report listener has failed. See its exception on the driver.");
    }
  }

  @Override
  public void close() {
    closed.complete(false);
    reports.add(new Report(-1, new byte[0], "", closed));
    Failures.closeAll(resources);
  }

  private record Serve(Map<String, DataFrameLoaderSpec> specs) implements WorkerJob.Task {
    @Override
    public Object run(Worker worker) {
      TaskContext task = TaskContext.get();
      Map<String, PythonLoader> data = new HashMap<>();
      task.addTaskCompletionListener(
          (TaskCompletionListener) ended -> Failures.closeAll(data.values()));
      specs.forEach(
          (name, spec) -> data.put(name, new PythonLoader(spec, spec.workerShard(worker))));
      ControlServer server =
          new ControlServer(
              data, pickled -> worker.report(Map.of(REPORT, pickled)), worker.allGather());
      task.addTaskFailureListener(
          (TaskFailureListener)
              (failed, failure) -> {
                if (!failed.isInterrupted() && failure.toString().contains("exited unexpectedly")) {
                  worker.report(Map.of(REPORT, new byte[0], REFUSAL, changedFiles(data.values())));
                }
              });
      task.addTaskCompletionListener((TaskCompletionListener) ended -> server.close());
      return server.path();
    }

    /**
     * Returns the refusal of linked files that have changed, or an empty text. Reading one that was
     * truncated kills a process, and no check before the read could rule that out.
     */
    private static String changedFiles(Collection<PythonLoader> loaders) {
      try {
        loaders.forEach(PythonLoader::verify);
        return "";
      } catch (TensorException refusal) {
        return refusal.toString();
      }
    }
  }
}
