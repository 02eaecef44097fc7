package io.sparktensor.serving.internal;

import static java.util.Objects.requireNonNull;

import io.sparktensor.Batch;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.preprocess.PreprocessingErrors;
import io.sparktensor.internal.python.PythonFailure;
import io.sparktensor.ml.RequestBatcher;
import java.io.IOException;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.Semaphore;
import org.eclipse.jetty.http.HttpStatus;
import org.eclipse.jetty.server.Request;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Takes an inference request through the server's limits and the model. */
final class Inference {
  static final String STOPPING = "The server is stopping. Try another.";

  private static final Logger LOG = LoggerFactory.getLogger(Inference.class);

  /**
   * Requests may take this fraction of the heap, 1/16. A JSON body of small integers is several
   * times its size as tensors, and is copied once.
   */
  private static final int HEAP_SHARE = 16;

  private final Routes.Options options;
  private final RequestBatcher batcher;
  private final Metrics metrics;
  private final Semaphore requests;
  private final MemoryLimiter memory;
  private final Set<CompletableFuture<Batch>> awaited = ConcurrentHashMap.newKeySet();
  private volatile boolean abandoned;

  Inference(Routes.Options options, RequestBatcher batcher, Metrics metrics) {
    this.options = options;
    this.batcher = batcher;
    this.metrics = metrics;
    this.requests = new Semaphore(options.maxRequests());
    this.memory =
        new MemoryLimiter(
            Math.max(options.maxBodyBytes(), Runtime.getRuntime().maxMemory() / HEAP_SHARE));
  }

  Reply answer(Request request, Protocol protocol) throws IOException {
    MemoryLimiter.Claim claim = memory.new Claim();
    Request.addCompletionListener(request, failure -> claim.shrinkTo(0));
    Reply reply;
    try {
      reply = admit(request, protocol, claim);
    } catch (RequestException refusal) {
      reply = protocol.error(refusal);
    } catch (TensorException refusal) {
      reply = protocol.error(new RequestException(HttpStatus.BAD_REQUEST_400, forClient(refusal)));
    }
    claim.shrinkTo(reply.body().length);
    metrics.requests.labelValues(Integer.toString(reply.status())).inc();
    return reply;
  }

  private Reply admit(Request request, Protocol protocol, MemoryLimiter.Claim claim)
      throws IOException {
    RequestBody.check(request, options.maxBodyBytes());
    if (!requests.tryAcquire()) {
      throw new RequestException(
          HttpStatus.TOO_MANY_REQUESTS_429,
          options.maxRequests() + " requests are under way. Try again later.");
    }
    long start = System.nanoTime();
    metrics.underWay.inc();
    try {
      // Jetty asks only while nothing is being read or written: the client is waiting for us.
      request.addIdleTimeoutListener(timeout -> false);
      byte[] body = RequestBody.read(request, options.maxBodyBytes(), claim);
      Protocol.Call call = protocol.parse(request, body);
      if (!claim.growTo(body.length + answerBytes(call))) {
        throw MemoryLimiter.exhausted();
      }
      return call.answer().of(predict(call.rows()));
    } finally {
      metrics.underWay.dec();
      metrics.latency.observe((System.nanoTime() - start) / 1e9);
      requests.release();
    }
  }

  /** Estimates the answer's size, and refuses a huge one. Even a small request may have one. */
  private long answerBytes(Protocol.Call call) {
    long row = Math.max(1, call.bytesPerRow());
    long most = Math.max(1, Math.min(memory.capacity, 1 << 30) / row);
    if (call.rows().rows() > most) {
      throw new RequestException(
          HttpStatus.PAYLOAD_TOO_LARGE_413,
          "The answer for %d rows is more than this server can hold. Send at most %d; binary outputs allow more than JSON."
              .formatted(call.rows().rows(), most));
    }
    return row * call.rows().rows();
  }

  /** Answers 503 to every request that waits for the model, now or later. */
  void abandon() {
    abandoned = true;
    awaited.forEach(answer -> answer.cancel(false));
  }

  @SuppressWarnings("CollectionUndefinedEquality") // A future is equal to itself alone.
  private Batch await(CompletableFuture<Batch> answer)
      throws ExecutionException, InterruptedException {
    awaited.add(answer);
    try {
      if (abandoned) {
        answer.cancel(false);
      }
      return answer.get();
    } finally {
      awaited.remove(answer);
    }
  }

  private Batch predict(Batch rows) {
    try {
      return await(batcher.submit(rows));
    } catch (ExecutionException e) {
      PythonFailure python = PythonFailure.in(e);
      if ((python == null || python.kind == PythonFailure.Kind.REFUSED)
          && e.getCause() instanceof TensorException refusal) {
        throw refusal;
      }
      LOG.warn("The model failed on a request.", e.getCause());
      Throwable root = python == null ? Failures.rootOf(e) : requireNonNull(e.getCause());
      throw new RequestException(
          python != null && python.kind == PythonFailure.Kind.TIMED_OUT
              ? HttpStatus.GATEWAY_TIMEOUT_504
              : HttpStatus.INTERNAL_SERVER_ERROR_500,
          "The model failed on this request: "
              + (root.getMessage() == null ? root : root.getMessage()));
    } catch (RejectedExecutionException | CancellationException | InterruptedException e) {
      throw new RequestException(HttpStatus.SERVICE_UNAVAILABLE_503, STOPPING);
    }
  }

  /**
   * Rewords an error for an HTTP client, who cannot follow a remedy about DataFrames. An error from
   * a user's own mapper is left as it is.
   */
  private static String forClient(TensorException refusal) {
    StackTraceElement[] trace = refusal.getStackTrace();
    return trace.length > 0 && !trace[0].getClassName().startsWith("io.sparktensor.")
        ? String.valueOf(refusal.getMessage())
        : PreprocessingErrors.problem(refusal)
            + " Send values like those that the model was made for.";
  }
}
