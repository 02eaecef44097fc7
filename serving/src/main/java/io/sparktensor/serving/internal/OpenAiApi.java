package io.sparktensor.serving.internal;

import io.sparktensor.Batch;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.eclipse.jetty.http.HttpStatus;
import org.eclipse.jetty.server.Request;
import org.jspecify.annotations.Nullable;

/**
 * The embeddings and models of OpenAI's API. That API has no field for a prompt, and every client
 * can name a model. So each prompt is a model of its own, such as {@code NAME:query}.
 */
final class OpenAiApi implements Protocol {
  /** About what a value takes as text. In Base64 it is less than half of that. */
  private static final int VALUE_BYTES = 12;

  private final Embedder embedder;
  private final Map<String, String> promptsByModel = new TreeMap<>();
  private final int width;
  private final long started = Instant.now().getEpochSecond();

  OpenAiApi(String name, Embedder embedder) {
    this.embedder = embedder;
    this.width = embedder.output().shape().get(0);
    promptsByModel.put(name, embedder.defaultPrompt());
    Map<String, String> prompts = embedder.embedding().prompts();
    // sentence-transformers gives a model with no prompts empty ones, even if it needs others.
    if (!prompts.values().stream().allMatch(String::isEmpty)) {
      prompts.forEach((prompt, text) -> promptsByModel.put(name + ":" + prompt, text));
    }
  }

  Reply models() throws IOException {
    List<?> all = promptsByModel.keySet().stream().map(this::describe).toList();
    return Reply.json(Map.of("object", "list", "data", all));
  }

  Reply model(String id) throws IOException {
    return promptsByModel.containsKey(id) ? Reply.json(describe(id)) : error(noModel(id));
  }

  private Map<String, Object> describe(String id) {
    return Map.of("id", id, "object", "model", "created", started, "owned_by", "spark-tensor");
  }

  private RequestException noModel(String id) {
    return new RequestException(
            HttpStatus.NOT_FOUND_404,
            "There is no model \"%s\". Use one of %s."
                .formatted(RequestException.quote(id), promptsByModel.keySet()))
        .about("model");
  }

  @Override
  public Call parse(Request request, byte[] body) {
    EmbeddingsRequest parsed = EmbeddingsRequest.parse(body, width);
    String prompt = promptsByModel.get(parsed.model);
    if (prompt == null) {
      throw noModel(parsed.model);
    }
    Batch ids = embedder.ids(parsed.texts, prompt);
    long tokens = embedder.countTokens(ids);
    return new Call(
        ids,
        (long) width * (parsed.base64 ? VALUE_BYTES / 2 : VALUE_BYTES),
        results -> answer(parsed, tokens, results));
  }

  private Reply answer(EmbeddingsRequest request, long tokens, Batch results) throws IOException {
    float[] all = results.tensor(embedder.output().name()).toFloatArray();
    List<Map<String, Object>> data = new ArrayList<>();
    for (int row = 0; row < results.rows(); row++) {
      float[] vector = Arrays.copyOfRange(all, row * width, row * width + request.dimensions);
      if (request.dimensions < width && embedder.embedding().normalized()) {
        normalize(vector);
      }
      Object written = request.base64 ? base64(vector) : vector;
      data.add(Map.of("object", "embedding", "index", row, "embedding", written));
    }
    Map<String, Long> usage = Map.of("prompt_tokens", tokens, "total_tokens", tokens);
    return Reply.json(
        Map.of("object", "list", "data", data, "model", request.model, "usage", usage));
  }

  private static void normalize(float[] vector) {
    double squares = 0;
    for (float value : vector) {
      squares += (double) value * value;
    }
    double length = squares == 0 ? 1 : Math.sqrt(squares);
    for (int i = 0; i < vector.length; i++) {
      vector[i] = (float) (vector[i] / length);
    }
  }

  private static String base64(float[] vector) {
    byte[] bytes = new byte[vector.length * Float.BYTES];
    ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer().put(vector);
    return Base64.getEncoder().encodeToString(bytes);
  }

  @Override
  public Reply error(RequestException refusal) throws IOException {
    return error(refusal.status, String.valueOf(refusal.getMessage()), refusal.field);
  }

  /** Writes an error in OpenAI's shape. {@code field} is the request's field that is wrong. */
  static Reply error(int status, String message, @Nullable String field) throws IOException {
    boolean busy = status == HttpStatus.TOO_MANY_REQUESTS_429;
    boolean noModel = status == HttpStatus.NOT_FOUND_404 && field != null;
    Map<String, @Nullable String> error = new LinkedHashMap<>();
    error.put("message", RequestException.shorten(message, Reply.MAX_ERROR_LENGTH));
    error.put(
        "type",
        busy
            ? "rate_limit_error"
            : HttpStatus.isServerError(status) ? "server_error" : "invalid_request_error");
    error.put("param", field);
    error.put("code", busy ? "rate_limit_exceeded" : noModel ? "model_not_found" : null);
    return Reply.json(status, Map.of("error", error));
  }
}
