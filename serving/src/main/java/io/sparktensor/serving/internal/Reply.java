package io.sparktensor.serving.internal;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.util.Map;

/**
 * An HTTP answer.
 *
 * @param jsonBytes how much of the body is not binary tensors
 */
@SuppressWarnings("ArrayRecordComponent") // Replies are never compared.
record Reply(int status, String contentType, byte[] body, int jsonBytes) {
  static final ObjectMapper MAPPER = new ObjectMapper();
  static final String JSON = "application/json";
  static final String BINARY = "application/octet-stream";

  static Reply of(String contentType, byte[] body) {
    return new Reply(200, contentType, body, body.length);
  }

  static Reply json(Object value) throws IOException {
    return of(JSON, MAPPER.writeValueAsBytes(value));
  }

  static Reply error(int status, String message) throws IOException {
    byte[] body = MAPPER.writeValueAsBytes(Map.of("error", message));
    return new Reply(status, JSON, body, body.length);
  }
}
