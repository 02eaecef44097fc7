package io.sparktensor.spark.internal.python;

import io.sparktensor.internal.DaemonThreads;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.python.BlockChannel;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.source.ReadErrors;
import java.io.IOException;
import java.io.Serial;
import java.nio.channels.ClosedChannelException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import org.apache.spark.Dependency;
import org.apache.spark.Partition;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.util.TaskCompletionListener;
import scala.reflect.ClassTag$;

/**
 * One run of a Python function on one of Spark's own workers, with its broadcasts, accumulators and
 * reuse. Spark hands it only the path of a socket, on which the rows then travel.
 */
final class PythonWorker {
  private static final long EXIT_WAIT_MILLIS = 1000;

  private final CompletableFuture<Boolean> ended = new CompletableFuture<>();
  private final BlockChannel channel;

  /** The RDD that Python maps its function over. A partition's one element is its socket's path. */
  static final class Sockets extends RDD<Object> {
    @Serial private static final long serialVersionUID = 1;

    Sockets(SparkContext spark) {
      super(spark, Scala.seq(List.<Dependency<?>>of()), ClassTag$.MODULE$.AnyRef());
    }

    @Override
    public Partition[] getPartitions() {
      return new Partition[0];
    }

    @Override
    public scala.collection.Iterator<Object> compute(Partition partition, TaskContext task) {
      return Scala.iterator(List.<Object>of(((SocketPartition) partition).path()).iterator());
    }
  }

  private record SocketPartition(int index, String path) implements Partition {}

  /** {@code function} is an RDD over {@link Sockets}. */
  PythonWorker(RDD<?> function) {
    TaskContext task = TaskContext.get();
    LocalSocket socket = new LocalSocket();
    try (socket) {
      scala.collection.Iterator<?> results =
          function.compute(new SocketPartition(task.partitionId(), socket.path()), task);
      new DaemonThreads("python-worker").execute(Tasks.within(task, () -> await(results, socket)));
      channel = new BlockChannel(socket.accept());
    } catch (IOException e) {
      throw e instanceof ClosedChannelException ? explain(e) : Failures.rethrow(e);
    }
    // A process that the function has forked would keep the socket open.
    CompletableFuture<Boolean> unused =
        ended.whenComplete(
            (more, failure) -> {
              if (failure != null) {
                Failures.closeAll(List.of(channel));
              }
            });
    // This comes before Spark's own listener, which would kill a worker that has not ended.
    task.addTaskCompletionListener((TaskCompletionListener) done -> abandon());
  }

  private void await(scala.collection.Iterator<?> results, LocalSocket socket) {
    try (socket) {
      ended.complete(results.hasNext());
    } catch (Throwable failure) {
      ended.completeExceptionally(failure);
    }
  }

  BlockChannel.Message receive() {
    try {
      return channel.receive();
    } catch (IOException e) {
      throw explain(e);
    }
  }

  Block result(BlockSchema schema, BufferPool pool) {
    try {
      return channel.result(schema, pool);
    } catch (IOException e) {
      throw explain(e);
    }
  }

  void send(Block block, long[] batches) {
    try {
      channel.send(block, batches);
    } catch (IOException e) {
      throw explain(e);
    }
  }

  void sendEnd() {
    try {
      channel.sendEnd();
    } catch (IOException e) {
      throw explain(e);
    }
  }

  /** Waits for the function to return, and throws what Spark makes of its failure. */
  void finish() {
    try {
      ended.get();
    } catch (ExecutionException e) {
      throw ReadErrors.<RuntimeException>unchecked(
          e.getCause() instanceof Exception cause ? cause : e);
    } catch (InterruptedException e) {
      throw Failures.rethrow(e);
    }
  }

  /** If Python's failure or the task's kill broke the socket, throws that, which says more. */
  private RuntimeException explain(IOException broken) {
    Tasks.checkAlive(TaskContext.get());
    finish();
    return Failures.rethrow(broken);
  }

  void abandon() {
    Failures.closeAll(List.of(channel));
    ended
        .exceptionally(failure -> false)
        .completeOnTimeout(false, EXIT_WAIT_MILLIS, TimeUnit.MILLISECONDS)
        .join();
  }
}
