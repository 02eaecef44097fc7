package io.sparktensor.ml;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.DaemonThreads;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.BatchConcat;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;

/**
 * Merges concurrent requests into batches for one function, and gives each caller its own rows. If
 * a merged batch fails, its requests run again one by one, so that a bad one fails alone.
 */
public final class RequestBatcher implements AutoCloseable {
  private final TensorFunction<Batch, Batch> function;
  private final int maxRows;
  private final long maxWaitNanos;
  private final int maxQueued;
  private final Deque<Request> queue = new ArrayDeque<>();
  private final List<CompletableFuture<?>> drained = new ArrayList<>();
  private long queuedRows;
  private boolean closed;

  private record Request(
      Batch rows, long arrival, CompletableFuture<Batch> answer, boolean alone) {}

  /**
   * Starts one thread, which makes all calls of the function.
   *
   * @param function must give one row for each, in order, that depends on no other row
   * @param maxRows the most rows in a batch. A larger request runs alone, in parts of this size
   * @param maxWait how long the oldest request waits for others
   * @param maxQueued how many requests may wait
   */
  public RequestBatcher(
      TensorFunction<Batch, Batch> function, int maxRows, Duration maxWait, int maxQueued) {
    this(function, maxRows, maxWait, maxQueued, 1);
  }

  /**
   * Starts {@code threads} threads, which call the function at the same time, so that a slow batch
   * delays no others. The other arguments are those of the shorter constructor.
   */
  public RequestBatcher(
      TensorFunction<Batch, Batch> function,
      int maxRows,
      Duration maxWait,
      int maxQueued,
      int threads) {
    this.function = function;
    this.maxRows = Checks.atLeast("The batch size", maxRows, 1);
    this.maxWaitNanos = Checks.atLeast("The wait", maxWait.toNanos(), 0);
    this.maxQueued = Checks.atLeast("The queue's length", maxQueued, 1);
    Checks.atLeast("The number of threads", threads, 1);
    for (int i = 0; i < threads; i++) {
      drained.add(CompletableFuture.runAsync(this::serve, new DaemonThreads("requests")));
    }
  }

  /**
   * Queues a request's rows. The future gets the function's results for those rows.
   *
   * @throws RejectedExecutionException if the queue is full, or this is closed
   */
  public synchronized CompletableFuture<Batch> submit(Batch rows) {
    if (closed || queue.size() >= maxQueued) {
      throw new RejectedExecutionException(
          closed
              ? "The batcher is closed."
              : maxQueued + " requests are waiting already. Try again later.");
    }
    Request request = new Request(rows, System.nanoTime(), new CompletableFuture<>(), false);
    queue.add(request);
    queuedRows += rows.rows();
    // Only these two change how long a thread waits.
    if (queue.size() == 1 || queuedRows >= maxRows) {
      notifyAll();
    }
    return request.answer();
  }

  /** Refuses new requests, and returns when those in the queue are answered. */
  @Override
  public void close() {
    synchronized (this) {
      closed = true;
      notifyAll();
    }
    drained.forEach(CompletableFuture::join);
  }

  private void serve() {
    for (List<Request> next = take(); !next.isEmpty(); next = take()) {
      answer(next);
    }
  }

  private synchronized List<Request> take() {
    while (!closed && queuedRows < maxRows) {
      Request oldest = queue.peek();
      long left =
          oldest == null ? Long.MAX_VALUE : maxWaitNanos - (System.nanoTime() - oldest.arrival());
      if (left <= 0 || (oldest != null && oldest.alone())) {
        break;
      }
      try {
        TimeUnit.NANOSECONDS.timedWait(this, left);
      } catch (InterruptedException e) {
        // Only the function can have done that, and the requests still need their answers.
      }
    }
    List<Request> taken = new ArrayList<>();
    long rows = 0;
    while (!queue.isEmpty()
        && (taken.isEmpty() || rows + queue.element().rows().rows() <= maxRows)) {
      rows += queue.element().rows().rows();
      taken.add(queue.remove());
      if (taken.get(0).alone()) {
        break;
      }
    }
    queuedRows -= rows;
    return taken;
  }

  private void answer(List<Request> requests) {
    try {
      BatchColumns all =
          BatchConcat.of(requests.stream().map(Request::rows).map(Internals::columns).toList());
      Batch result = Internals.batch(BatchConcat.inParts(all, maxRows, this::run));
      int from = 0;
      for (Request request : requests) {
        request.answer().complete(result.slice(from, from + request.rows().rows()));
        from += request.rows().rows();
      }
    } catch (Throwable failure) {
      if (requests.size() == 1) {
        requests.get(0).answer().completeExceptionally(failure);
      } else {
        retry(requests);
      }
    }
  }

  /**
   * Puts requests back at the front of the queue, to run alone. Any thread may take them, since one
   * of them may hang.
   */
  private synchronized void retry(List<Request> requests) {
    for (int i = requests.size() - 1; i >= 0; i--) {
      Request request = requests.get(i);
      queue.addFirst(new Request(request.rows(), request.arrival(), request.answer(), true));
      queuedRows += request.rows().rows();
    }
    notifyAll();
  }

  private BatchColumns run(BatchColumns rows) throws Exception {
    Batch result = function.apply(Internals.batch(rows));
    if (result.rows() != rows.rows()) {
      throw new IllegalStateException(
          "The function gave %d rows for %d. It must give one for each."
              .formatted(result.rows(), rows.rows()));
    }
    return Internals.columns(result);
  }
}
