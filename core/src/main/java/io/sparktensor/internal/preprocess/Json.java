package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/**
 * Reads and writes steps and manifests, strictly: a field that is unknown may change the answers.
 */
public final class Json {
  private static final ObjectMapper MAPPER =
      new ObjectMapper()
          .enable(DeserializationFeature.FAIL_ON_MISSING_CREATOR_PROPERTIES)
          .enable(DeserializationFeature.FAIL_ON_NULL_FOR_PRIMITIVES)
          .enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS);

  private Json() {}

  public static String write(Object value) {
    try {
      return MAPPER.writeValueAsString(value);
    } catch (JsonProcessingException e) {
      throw Failures.rethrow(e);
    }
  }

  /** {@code what} names the text in errors. */
  public static <T> T read(String what, String text, Class<T> type) {
    try {
      return MAPPER.readValue(text.getBytes(StandardCharsets.UTF_8), type);
    } catch (IOException e) {
      throw unreadable(what, e);
    }
  }

  public static <T> T read(String what, JsonNode tree, Class<T> type) {
    try {
      return MAPPER.treeToValue(tree, type);
    } catch (IOException e) {
      throw unreadable(what, e);
    }
  }

  /**
   * Parses a stored preprocessor or manifest, and refuses a version above {@code newest}. Each step
   * "image" of an earlier release is replaced by the image steps that compute the same.
   */
  public static ObjectNode readStored(String what, String text, int newest) {
    JsonNode stored = read(what, text, JsonNode.class);
    JsonNode version = stored.path("version");
    if (version.asInt() < 1 || version.asInt() > newest) {
      throw new TensorException(
          "%s has the version \"%s\", and this release reads up to %d. Upgrade spark-tensor."
              .formatted(what, version, newest));
    }
    if (stored.get("steps") instanceof ArrayNode steps) {
      for (int i = 0; i < steps.size(); i++) {
        if (steps.get(i) instanceof ObjectNode step && step.path("step").asText().equals("image")) {
          step.remove("step");
          steps.set(
              i, MAPPER.<JsonNode>valueToTree(read(what, step, ImageParams.class).toStep(true)));
        }
      }
    }
    return (ObjectNode) stored;
  }

  private static TensorException unreadable(String what, IOException e) {
    return new TensorException(
        "%s cannot be read: %s. If a later release wrote it, upgrade spark-tensor; else save it again."
            .formatted(
                what, e instanceof JsonProcessingException json ? json.getOriginalMessage() : e),
        e);
  }
}
