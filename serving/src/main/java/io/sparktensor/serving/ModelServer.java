package io.sparktensor.serving;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.ml.RequestBatcher;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.internal.Steps;
import io.sparktensor.serving.internal.JsonErrors;
import io.sparktensor.serving.internal.Metrics;
import io.sparktensor.serving.internal.RequestBody;
import io.sparktensor.serving.internal.Routes;
import io.sparktensor.torch.LoadedModel;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.eclipse.jetty.io.EndPoint;
import org.eclipse.jetty.server.HttpConfiguration;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.server.handler.GracefulHandler;
import org.eclipse.jetty.util.thread.QueuedThreadPool;

/** Serves one saved model. */
public final class ModelServer implements AutoCloseable {
  /** Within Kubernetes' 30 seconds between SIGTERM and SIGKILL. */
  private static final Duration DRAIN = Duration.ofSeconds(25);

  /** For health checks and refusals, while every admitted request holds a thread. */
  private static final int SPARE_THREADS = 32;

  private final List<AutoCloseable> parts;
  private final int port;

  private ModelServer(List<AutoCloseable> parts, int port) {
    this.parts = parts;
    this.port = port;
  }

  /**
   * Returns once the model is loaded and the port is open. One with Python functions must come from
   * {@link SavedModel#trustCode}, and has a batch under way for each of its workers.
   */
  public static ModelServer start(SavedModel model, ServerOptions options) {
    List<AutoCloseable> parts = new ArrayList<>();
    try {
      LoadedModel loaded = LoadedModel.open(model, options.device());
      parts.add(0, loaded);
      Metrics metrics = new Metrics();
      PythonSettings python = Steps.python(model);
      RequestBatcher batcher =
          new RequestBatcher(
              metrics.counting(loaded::predict),
              options.maxBatchRows(),
              options.maxWait(),
              options.maxRequests(),
              python == null ? 1 : python.workers() == 0 ? 2 : python.workers());
      parts.add(0, batcher);
      Server server = new Server(new QueuedThreadPool(options.maxRequests() + SPARE_THREADS));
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
      Routes.Options routes =
          new Routes.Options(options.name(), options.maxRequests(), options.maxBodyBytes());
      server.setHandler(new GracefulHandler(new Routes(model, routes, batcher, metrics)));
      server.setErrorHandler(new JsonErrors());
      server.setStopTimeout(DRAIN.toMillis());
      parts.add(0, server::stop);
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

  public int port() {
    return port;
  }

  /** Refuses new requests, answers those under way, and frees the model. */
  @Override
  public void close() {
    Failures.closeAll(parts);
  }
}
