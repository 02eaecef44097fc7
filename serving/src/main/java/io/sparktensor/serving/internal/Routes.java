package io.sparktensor.serving.internal;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Version;
import io.sparktensor.ml.RequestBatcher;
import io.sparktensor.ml.SavedModel;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.Semaphore;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.eclipse.jetty.http.HttpHeader;
import org.eclipse.jetty.http.HttpStatus;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.util.Callback;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The routes of the Open Inference Protocol, and the limits on what they admit. */
public final class Routes extends Handler.Abstract {
  private static final Logger LOG = LoggerFactory.getLogger(Routes.class);
  private static final String HEADER_LENGTH = "Inference-Header-Content-Length";
  private static final Pattern MODEL =
      Pattern.compile("/v2/models/([^/]+)(?:/versions/([^/]+))?(|/ready|/infer)");

  /** A JSON body of small integers is several times its size as tensors, and is copied once. */
  private static final int HEAP_SHARE = 16;

  private final SavedModel model;
  private final Options options;
  private final RequestBatcher batcher;
  private final Metrics metrics;
  private final Semaphore requests;
  private final Semaphore bodyBytes;

  /** What the routes need of the server's options. */
  public record Options(String name, int maxRequests, int maxBodyBytes) {}

  public Routes(SavedModel model, Options options, RequestBatcher batcher, Metrics metrics) {
    this.model = model;
    this.options = options;
    this.batcher = batcher;
    this.metrics = metrics;
    this.requests = new Semaphore(options.maxRequests());
    this.bodyBytes =
        new Semaphore(
            (int)
                Math.max(
                    options.maxBodyBytes(),
                    Math.min(Integer.MAX_VALUE, Runtime.getRuntime().maxMemory() / HEAP_SHARE)));
  }

  @Override
  public boolean handle(Request request, Response response, Callback done) throws IOException {
    Reply reply = route(request);
    response.setStatus(reply.status());
    response.getHeaders().put(HttpHeader.CONTENT_TYPE, reply.contentType());
    if (reply.jsonBytes() < reply.body().length || reply.contentType().equals(Reply.BINARY)) {
      response.getHeaders().put(HEADER_LENGTH, reply.jsonBytes());
    }
    if (reply.status() == HttpStatus.TOO_MANY_REQUESTS_429) {
      response.getHeaders().put(HttpHeader.RETRY_AFTER, 1);
    }
    response.write(true, ByteBuffer.wrap(reply.body()), done);
    return true;
  }

  private Reply route(Request request) throws IOException {
    String path = Request.getPathInContext(request).replaceFirst("/$", "");
    Matcher named = MODEL.matcher(path);
    boolean infers = named.matches() && named.group(3).equals("/infer");
    if (!request.getMethod().matches(infers ? "POST" : "GET|HEAD")) {
      return Reply.error(
          HttpStatus.METHOD_NOT_ALLOWED_405, "Use " + (infers ? "POST" : "GET") + " here.");
    }
    if (!named.matches()) {
      return switch (path) {
        case "/v2" ->
            Reply.json(
                Map.of(
                    "name",
                    "spark-tensor",
                    "version",
                    Version.read(),
                    "extensions",
                    List.of("binary_tensor_data")));
        case "/v2/health/live" -> Reply.json(Map.of("live", true));
        case "/v2/health/ready" -> Reply.json(Map.of("ready", true));
        case "/metrics" -> Reply.of(Metrics.CONTENT_TYPE, metrics.text());
        default ->
            Reply.error(
                HttpStatus.NOT_FOUND_404,
                "There is no such route. The model is at /v2/models/" + options.name() + ".");
      };
    }
    if (!named.group(1).equals(options.name())
        || !Objects.requireNonNullElse(named.group(2), "1").equals("1")) {
      return Reply.error(
          HttpStatus.NOT_FOUND_404,
          "There is no such model. This server has \"" + options.name() + "\", in version 1.");
    }
    if (infers) {
      Reply reply = admit(request);
      metrics.requests.labelValues(Integer.toString(reply.status())).inc();
      return reply;
    }
    return Reply.json(
        named.group(3).isEmpty() ? metadata() : Map.of("name", options.name(), "ready", true));
  }

  private Map<String, Object> metadata() {
    return Map.of(
        "name", options.name(),
        "versions", List.of("1"),
        "platform",
            switch (model.weights().kind()) {
              case ONNX -> "onnx_onnxv1";
              case TORCHSCRIPT -> "pytorch_torchscript";
              case DJL -> "djl";
            },
        "inputs", model.inputs().stream().map(port -> Datatypes.describe(port, -1)).toList(),
        "outputs", model.outputs().stream().map(port -> Datatypes.describe(port, -1)).toList());
  }

  private Reply admit(Request request) throws IOException {
    if (request.getLength() > options.maxBodyBytes()) {
      return tooLarge();
    }
    if (!Objects.requireNonNullElse(
            request.getHeaders().get(HttpHeader.CONTENT_ENCODING), "identity")
        .equals("identity")) {
      return Reply.error(
          HttpStatus.UNSUPPORTED_MEDIA_TYPE_415, "The body is compressed. Send it as it is.");
    }
    int bytes = request.getLength() < 0 ? options.maxBodyBytes() : (int) request.getLength();
    if (!requests.tryAcquire()) {
      return Reply.error(
          HttpStatus.TOO_MANY_REQUESTS_429,
          options.maxRequests() + " requests are under way. Try again later.");
    }
    if (!bodyBytes.tryAcquire(bytes)) {
      requests.release();
      return Reply.error(
          HttpStatus.TOO_MANY_REQUESTS_429,
          "The requests under way take all the memory that they may. Try again later.");
    }
    long start = System.nanoTime();
    metrics.underWay.inc();
    try (InputStream in = Request.asInputStream(request)) {
      byte[] body = in.readNBytes(bytes);
      return in.read() >= 0 ? tooLarge() : infer(body, request.getHeaders().get(HEADER_LENGTH));
    } finally {
      metrics.underWay.dec();
      metrics.latency.observe((System.nanoTime() - start) / 1e9);
      bodyBytes.release(bytes);
      requests.release();
    }
  }

  private Reply infer(byte[] body, @Nullable String headerLength) throws IOException {
    try {
      InferRequest request = new InferRequest(model, body, headerLength);
      return InferResponse.write(options.name(), request, batcher.submit(request.rows()).get());
    } catch (TensorException e) {
      return Reply.error(HttpStatus.BAD_REQUEST_400, String.valueOf(e.getMessage()));
    } catch (ExecutionException e) {
      if (e.getCause() instanceof TensorException refusal) {
        return Reply.error(HttpStatus.BAD_REQUEST_400, String.valueOf(refusal.getMessage()));
      }
      LOG.warn("The model failed on a request.", e.getCause());
      return Reply.error(
          HttpStatus.INTERNAL_SERVER_ERROR_500,
          "The model failed on this request: " + e.getCause());
    } catch (RejectedExecutionException | InterruptedException e) {
      return Reply.error(
          HttpStatus.SERVICE_UNAVAILABLE_503, "The server is stopping. Try another.");
    }
  }

  private Reply tooLarge() throws IOException {
    return Reply.error(
        HttpStatus.PAYLOAD_TOO_LARGE_413,
        "The body is over the limit of %d bytes. Send fewer rows, or binary tensors."
            .formatted(options.maxBodyBytes()));
  }
}
