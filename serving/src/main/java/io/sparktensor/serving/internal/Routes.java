package io.sparktensor.serving.internal;

import io.sparktensor.internal.Version;
import io.sparktensor.ml.RequestBatcher;
import io.sparktensor.ml.SavedModel;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.eclipse.jetty.http.HttpStatus;
import org.eclipse.jetty.io.Content;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.server.handler.ErrorHandler;
import org.eclipse.jetty.util.Callback;
import org.eclipse.jetty.util.URIUtil;
import org.jspecify.annotations.Nullable;

/** The routes of the Open Inference Protocol, and under {@code /v1} those of OpenAI's API. */
public final class Routes extends Handler.Abstract {
  private static final Pattern MODEL =
      Pattern.compile("/v2/models/([^/]+)(?:/versions/([^/]+))?(|/ready|/infer)");

  private static final Pattern OPENAI_MODELS = Pattern.compile("/v1/models(?:/(.+))?");
  private static final String READS = "GET|HEAD";

  private final SavedModel model;
  private final Options options;
  private final Metrics metrics;
  private final Inference inference;
  private final OpenInference openInference;
  private final @Nullable OpenAiApi openAi;

  /** What the routes need of the server's options. */
  public record Options(String name, int maxRequests, int maxBodyBytes) {}

  /** {@code embedder} is null unless it is an embedding model. */
  public Routes(
      SavedModel model,
      @Nullable Embedder embedder,
      Options options,
      RequestBatcher batcher,
      Metrics metrics) {
    this.model = model;
    this.options = options;
    this.metrics = metrics;
    this.inference = new Inference(options, batcher, metrics);
    this.openInference = new OpenInference(model, options.name(), embedder);
    this.openAi = embedder == null ? null : new OpenAiApi(options.name(), embedder);
  }

  @Override
  public boolean handle(Request request, Response response, Callback done) throws IOException {
    Reply reply = route(request);
    // A client can try again only if it gets to read the answer, so let it finish sending.
    reply.send(
        response,
        reply.status() == HttpStatus.TOO_MANY_REQUESTS_429
            ? Callback.from(() -> Content.Source.consumeAll(request, done), done::failed)
            : done);
    return true;
  }

  /** Writes an error that Jetty raises itself as the protocol's JSON, in place of its HTML. */
  public static boolean handleError(Request request, Response response, Callback done)
      throws IOException {
    int status = response.getStatus();
    String message =
        switch (status) {
          case HttpStatus.SERVICE_UNAVAILABLE_503 -> Inference.STOPPING;
          case HttpStatus.INTERNAL_SERVER_ERROR_500 ->
              "The server failed on this request. Its log has the cause.";
          default ->
              "The request is no valid HTTP for this server: %s. Correct it."
                  .formatted(request.getAttribute(ErrorHandler.ERROR_MESSAGE));
        };
    error(request, status, message).send(response, done);
    return true;
  }

  private static boolean isForOpenAi(Request request) {
    return String.valueOf(request.getHttpURI().getPath()).startsWith("/v1/");
  }

  private static Reply error(Request request, int status, String message) throws IOException {
    return isForOpenAi(request)
        ? OpenAiApi.error(status, message, null)
        : Reply.error(status, message);
  }

  /** Answers 503 to the requests that wait for the model. */
  public void abandon() {
    inference.abandon();
  }

  private Reply route(Request request) throws IOException {
    String path = Request.getPathInContext(request).replaceFirst("/$", "");
    if (isForOpenAi(request)) {
      return ofOpenAi(request, path);
    }
    Matcher named = MODEL.matcher(path);
    if (!named.matches()) {
      Reply reply = ofServer(path);
      return reply == null
          ? Reply.error(
              HttpStatus.NOT_FOUND_404,
              "There is no such route. The model is at /v2/models/" + options.name() + ".")
          : request.getMethod().matches(READS) ? reply : wrongMethod(request, "GET");
    }
    if (!named.group(1).equals(options.name())
        || !Objects.requireNonNullElse(named.group(2), "1").equals("1")) {
      return Reply.error(
          HttpStatus.NOT_FOUND_404,
          "There is no such model. This server has \"" + options.name() + "\", in version 1.");
    }
    boolean infers = named.group(3).equals("/infer");
    if (!request.getMethod().matches(infers ? "POST" : READS)) {
      return wrongMethod(request, infers ? "POST" : "GET");
    }
    if (infers) {
      return inference.answer(request, openInference);
    }
    return Reply.json(
        named.group(3).isEmpty() ? metadata() : Map.of("name", options.name(), "ready", true));
  }

  private Reply ofOpenAi(Request request, String path) throws IOException {
    if (openAi == null) {
      return error(
          request,
          HttpStatus.NOT_FOUND_404,
          "This is no embedding model, so it is only at /v2/models/%s. Serve a folder that save_embedder has written."
              .formatted(options.name()));
    }
    if (path.equals("/v1/embeddings")) {
      return request.getMethod().equals("POST")
          ? inference.answer(request, openAi)
          : wrongMethod(request, "POST");
    }
    Matcher models = OPENAI_MODELS.matcher(path);
    if (!models.matches()) {
      return error(
          request,
          HttpStatus.NOT_FOUND_404,
          "There is no such route. Use /v1/embeddings or /v1/models.");
    }
    if (!request.getMethod().matches(READS)) {
      return wrongMethod(request, "GET");
    }
    return models.group(1) == null
        ? openAi.models()
        : openAi.model(URIUtil.decodePath(models.group(1)));
  }

  /** Returns null for a path that is no route. */
  private @Nullable Reply ofServer(String path) throws IOException {
    return switch (path) {
      case "/v2" ->
          Reply.json(
              Map.of(
                  "name", "spark-tensor",
                  "version", Version.read(),
                  "extensions", List.of("binary_tensor_data")));
      case "/v2/health/live" -> Reply.json(Map.of("live", true));
      case "/v2/health/ready" -> Reply.json(Map.of("ready", true));
      case "/metrics" -> Reply.of(Metrics.CONTENT_TYPE, metrics.text());
      default -> null;
    };
  }

  private static Reply wrongMethod(Request request, String right) throws IOException {
    return error(request, HttpStatus.METHOD_NOT_ALLOWED_405, "Use " + right + " here.");
  }

  private Map<String, Object> metadata() {
    return Map.of(
        "classes", model.classes(),
        "name", options.name(),
        "versions", List.of("1"),
        "platform",
            switch (model.weights().kind()) {
              case ONNX -> "onnx_onnxv1";
              case TORCHSCRIPT -> "pytorch_torchscript";
              case DJL -> "djl";
            },
        "inputs", model.inputs().stream().map(Datatypes::describe).toList(),
        "outputs", RaggedLengths.outputs(model).stream().map(Datatypes::describe).toList());
  }
}
