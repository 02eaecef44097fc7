package io.sparktensor.serving;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.RequestBatcher;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.serving.internal.Embedder;
import io.sparktensor.serving.internal.Metrics;
import io.sparktensor.serving.internal.RequestBody;
import io.sparktensor.serving.internal.Routes;
import io.sparktensor.torch.LoadedModel;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.eclipse.jetty.io.EndPoint;
import org.eclipse.jetty.server.HttpConfiguration;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.server.handler.GracefulHandler;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * An HTTP server for one saved model, which speaks the Open Inference Protocol. For an embedding
 * model, it also answers {@code /v1/embeddings} of OpenAI's API.
 */
public final class ModelServer implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(ModelServer.class);

  /**
   * How long a stop waits for requests. With its three later steps, it fits in the 30 seconds that
   * Kubernetes allows before SIGKILL.
   */
  private static final long DRAIN_MILLIS = Long.getLong("spark.tensor.drainMillis", 25_000);

  /**
   * The time for each later step: sending the last answers, ending Jetty's threads, and ending the
   * batcher's.
   */
  private static final long STEP_MILLIS = 1000;

  /** For health checks and refusals, while every admitted request holds a thread. */
  private static final int SPARE_THREADS = 32;

  private final List<AutoCloseable> parts;
  private final int port;

  private ModelServer(List<AutoCloseable> parts, int port) {
    this.parts = parts;
    this.port = port;
  }

  /**
   * Starts a server, and returns once the model is loaded and the port is open. A model with Python
   * functions must come from {@link SavedModel#trustCode}, and runs one batch for each of its
   * workers at a time.
   */
  public static ModelServer start(SavedModel model, ServerOptions options) {
    List<AutoCloseable> parts = new ArrayList<>();
    try {
      Embedder embedder = Embedder.of(model);
      LoadedModel loaded =
          LoadedModel.open(embedder == null ? model : embedder.takingIds(), options.device());
      parts.add(0, loaded);
      Metrics metrics = new Metrics();
      PythonSettings python = ModelInternals.python(model);
      RequestBatcher batcher =
          new RequestBatcher(
              metrics.counting(loaded::predict),
              options.maxBatchRows(),
              options.maxWait(),
              options.maxRequests(),
              python == null ? 1 : python.workers() == 0 ? 2 : python.workers());
      // After the model, whose closing fails the batches that are left.
      parts.add(() -> closeUnlessHung(batcher));
      QueuedThreadPool threads = new QueuedThreadPool(options.maxRequests() + SPARE_THREADS);
      Server server = new Server(threads);
      HttpConfiguration http = new HttpConfiguration();
      http.setSendServerVersion(false);
      http.setIdleTimeout(RequestBody.PATIENCE.toMillis());
      ServerConnector connector =
          new ServerConnector(server, 1, 1, new HttpConnectionFactory(http));
      connector.setHost(options.host());
      connector.setPort(options.port());
      connector.setAcceptQueueSize(options.maxRequests());
      http.addCustomizer((request, headers) -> keepingShutdownTimeout(request, connector));
      server.addConnector(connector);
      Routes.Options limits =
          new Routes.Options(options.name(), options.maxRequests(), options.maxBodyBytes());
      Routes routes = new Routes(model, embedder, limits, batcher, metrics);
      server.setHandler(new GracefulHandler(routes));
      server.setErrorHandler(Routes::handleError);
      server.setStopTimeout(DRAIN_MILLIS + STEP_MILLIS);
      threads.setStopTimeout(STEP_MILLIS);
      parts.add(0, () -> drain(server, routes));
      server.start();
      return new ModelServer(parts, connector.getLocalPort());
    } catch (Throwable e) {
      Failures.closeAll(parts);
      throw e instanceof IOException
          ? new TensorException(
              "Cannot listen on %s:%d: %s. Choose another port or host."
                  .formatted(options.host(), options.port(), e.getCause()),
              e)
          : Failures.rethrow(e);
    }
  }

  @SuppressWarnings("FutureReturnValueIgnored")
  private static void drain(Server server, Routes routes) throws Exception {
    CompletableFuture<Boolean> stopped = new CompletableFuture<>();
    stopped.completeOnTimeout(false, DRAIN_MILLIS, TimeUnit.MILLISECONDS).thenRun(routes::abandon);
    try {
      server.stop();
    } catch (TimeoutException e) {
      LOG.warn("Some clients had not finished when the server stopped.");
    } finally {
      stopped.complete(true);
    }
  }

  /** Nothing can end a Java function or a network that hangs, so its daemon thread is left. */
  private static void closeUnlessHung(RequestBatcher batcher) throws InterruptedException {
    Thread closing = new Thread(batcher::close, "spark-tensor-stop");
    closing.setDaemon(true);
    closing.start();
    closing.join(STEP_MILLIS);
  }

  /**
   * As a request ends, Jetty gives its connection the usual idle timeout back, even during a stop.
   * That is longer than the drain, which a client that keeps its connection would then use up.
   */
  private static Request keepingShutdownTimeout(Request request, ServerConnector connector) {
    EndPoint client = request.getConnectionMetaData().getConnection().getEndPoint();
    Request.addCompletionListener(
        request,
        failure -> {
          if (connector.isShutdown()) {
            client.setIdleTimeout(connector.getShutdownIdleTimeout());
          }
        });
    return request;
  }

  /** Returns the port that it listens on, which it chose itself if the options gave 0. */
  public int port() {
    return port;
  }

  /** Refuses new requests, gives those under way 25 seconds, and frees the model. */
  @Override
  public void close() {
    Failures.closeAll(parts);
  }
}
