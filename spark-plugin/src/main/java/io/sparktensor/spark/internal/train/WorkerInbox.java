package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.TaskThreads;
import io.sparktensor.spark.internal.compat.DriverChannel;
import java.nio.ByteBuffer;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.serializer.SerializerInstance;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/**
 * Receives the reports and the exceptions of running workers, on the driver. Reports go to a
 * listener one at a time. Exceptions come this way because a barrier stage passes on only their
 * text.
 */
public final class WorkerInbox implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(WorkerInbox.class);
  private static final ClassTag<Throwable> THROWABLE = ClassTag$.MODULE$.apply(Throwable.class);

  private final TaskThreads thread = new TaskThreads("reports", 1, UnaryOperator.identity());
  private final ClassLoader userClasses = Thread.currentThread().getContextClassLoader();
  private final Listener listener;
  private final DriverChannel channel;
  private volatile @Nullable Throwable listenerFailure;
  private volatile @Nullable TensorException workerFailure;

  public interface Listener {
    void accept(int rank, int attempt, Map<String, Object> values);
  }

  WorkerInbox(SparkContext spark, Listener listener) {
    this.listener = listener;
    this.channel =
        new DriverChannel(
            spark,
            (message, reply) ->
                thread
                    .pool()
                    .execute(
                        () -> {
                          receive((Integer) message[0], (Integer) message[1], message[2]);
                          reply.accept(listenerFailure == null);
                        }));
  }

  String channel() {
    return channel.name();
  }

  /** Sends a report from a worker, and returns once the listener has seen it. */
  static void sendReport(String channel, int rank, int attempt, Map<String, ?> values) {
    if (!new DriverChannel.Sender(channel)
        .ask(rank, attempt, new LinkedHashMap<String, Object>(values))) {
      throw new TensorException(
          "The driver's report listener has failed. See its exception on the driver.");
    }
  }

  /** Runs a worker's task. One of several sends the driver any exception before it throws it. */
  static <R> R reportingFailure(Worker worker, TensorFunction<Worker, R> task) {
    try {
      return task.apply(worker);
    } catch (Exception e) {
      if (worker.worldSize() > 1 && !worker.task().isInterrupted()) {
        sendFailure(worker.inbox(), worker.rank(), e);
      }
      throw Failures.rethrow(e);
    }
  }

  private static void sendFailure(String channel, int rank, Throwable failure) {
    try {
      ByteBuffer serialized = serializer().serialize(failure, THROWABLE);
      byte[] bytes = new byte[serialized.remaining()];
      serialized.get(bytes);
      new DriverChannel.Sender(channel).ask(rank, 0, bytes);
    } catch (Exception e) {
      failure.addSuppressed(e);
    }
  }

  /**
   * Returns what to throw for a job that failed: the first cause, and not what followed from it.
   */
  RuntimeException explain(Exception jobFailure) {
    Throwable first = listenerFailure == null ? workerFailure : listenerFailure;
    if (first == null) {
      return Failures.rethrow(jobFailure);
    }
    first.addSuppressed(jobFailure);
    return Failures.rethrow(first);
  }

  @SuppressWarnings("unchecked")
  private void receive(int rank, int attempt, Object content) {
    if (content instanceof byte[] bytes) {
      try {
        Throwable cause = serializer().deserialize(ByteBuffer.wrap(bytes), userClasses, THROWABLE);
        workerFailure =
            workerFailure == null
                ? new TensorException("Worker " + rank + " failed: " + cause, cause)
                : workerFailure;
      } catch (Throwable e) {
        LOG.warn(
            "The exception of worker {} cannot be read on the driver; the job's has its text.",
            rank,
            e);
      }
    } else if (listenerFailure == null) {
      try {
        listener.accept(rank, attempt, (Map<String, Object>) content);
      } catch (Throwable e) {
        listenerFailure = e;
      }
    }
  }

  private static SerializerInstance serializer() {
    return SparkEnv.get().closureSerializer().newInstance();
  }

  @Override
  public void close() {
    Failures.closeAll(List.of(channel, thread));
  }
}
