package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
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

  public static <T> T read(String what, String text, Class<T> type) {
    try {
      return MAPPER.readValue(text.getBytes(StandardCharsets.UTF_8), type);
    } catch (IOException e) {
      throw new TensorException(
          "%s cannot be read: %s. If a later release wrote it, upgrade spark-tensor; else save it again."
              .formatted(
                  what, e instanceof JsonProcessingException json ? json.getOriginalMessage() : e),
          e);
    }
  }
}
