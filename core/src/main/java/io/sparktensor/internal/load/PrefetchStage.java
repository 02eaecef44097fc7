package io.sparktensor.internal.load;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.TaskThreads;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.function.Function;
import java.util.function.LongConsumer;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * One stage of a pipeline, run ahead of its consumer. A thread of its own pulls the input, an
 * executor does the work, and the results come out in order, bounded by count and by bytes.
 *
 * <p>An exception is thrown at its place in that order. Results that nobody takes are freed by the
 * {@link io.sparktensor.internal.column.TaskResources}, which must be closed after this stage.
 */
public final class PrefetchStage<I, O> implements PullIterator<O>, AutoCloseable {
  private final Deque<Pending<O>> queue = new ArrayDeque<>();
  private final PullIterator<I> input;
  private final Function<I, O> work;
  private final ToLongFunction<I> weight;
  private final int depth;
  private final long maxBytes;
  private LongConsumer waitedForInput = nanos -> {};
  private LongConsumer waitedForWork = nanos -> {};

  private long queuedBytes;
  private boolean exhausted;
  private boolean closed;

  private record Pending<O>(Future<O> result, long bytes) {}

  /** No work starts while {@code depth} items are queued, or their weights reach the limit. */
  public PrefetchStage(
      PullIterator<I> input,
      Function<I, O> work,
      ToLongFunction<I> weight,
      int depth,
      long maxBytes) {
    this.input = input;
    this.work = work;
    this.weight = weight;
    this.depth = depth;
    this.maxBytes = maxBytes;
  }

  /**
   * Sets the listeners for the nanoseconds that the consumer waits: first for the input to give an
   * item, and then for the work on it.
   */
  void onWait(LongConsumer forInput, LongConsumer forWork) {
    waitedForInput = forInput;
    waitedForWork = forWork;
  }

  public PrefetchStage<I, O> start(String role, TaskThreads threads, Executor executor) {
    threads.start(role, () -> pullInput(executor));
    return this;
  }

  @Override
  public @Nullable O next() {
    try {
      long asked = System.nanoTime();
      Pending<O> head;
      synchronized (this) {
        while (queue.isEmpty() && !exhausted && !closed) {
          wait();
        }
        if (closed) {
          throw new CancellationException("The loader is closed.");
        }
        head = queue.peek();
      }
      long queued = System.nanoTime();
      waitedForInput.accept(queued - asked);
      if (head == null) {
        return null;
      }
      O result = head.result().get();
      waitedForWork.accept(System.nanoTime() - queued);
      synchronized (this) {
        queue.remove(head);
        queuedBytes -= head.bytes();
        notifyAll();
      }
      return result;
    } catch (InterruptedException | ExecutionException e) {
      throw Failures.rethrow(e);
    }
  }

  @Override
  public synchronized void close() {
    closed = true;
    queue.forEach(pending -> pending.result().cancel(false));
    queue.clear();
    notifyAll();
  }

  private void pullInput(Executor executor) {
    try {
      while (awaitRoom()) {
        I item = input.next();
        if (item == null) {
          break;
        }
        FutureTask<O> task = new FutureTask<>(() -> work.apply(item));
        enqueue(new Pending<>(task, weight.applyAsLong(item)));
        executor.execute(task);
      }
    } catch (Throwable failure) {
      enqueue(new Pending<>(CompletableFuture.failedFuture(failure), 0));
    } finally {
      synchronized (this) {
        exhausted = true;
        notifyAll();
      }
    }
  }

  private synchronized boolean awaitRoom() throws InterruptedException {
    while (!closed && (queue.size() >= depth || queuedBytes >= maxBytes)) {
      wait();
    }
    return !closed;
  }

  private synchronized void enqueue(Pending<O> pending) {
    if (closed) {
      pending.result().cancel(false);
    } else {
      queue.add(pending);
      queuedBytes += pending.bytes();
      notifyAll();
    }
  }
}
