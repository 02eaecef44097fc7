package io.sparktensor.serving.internal;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Map;
import org.eclipse.jetty.http.HttpHeader;
import org.eclipse.jetty.http.HttpStatus;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.util.Callback;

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
  static final String HEADER_LENGTH = "Inference-Header-Content-Length";

  static final int MAX_ERROR_LENGTH = 2000;

  static Reply of(String contentType, byte[] body) {
    return new Reply(200, contentType, body, body.length);
  }

  static Reply json(Object value) throws IOException {
    return json(HttpStatus.OK_200, value);
  }

  static Reply json(int status, Object value) throws IOException {
    byte[] body = MAPPER.writeValueAsBytes(value);
    return new Reply(status, JSON, body, body.length);
  }

  static Reply error(int status, String message) throws IOException {
    return json(status, Map.of("error", RequestException.shorten(message, MAX_ERROR_LENGTH)));
  }

  void send(Response response, Callback done) {
    response.setStatus(status);
    response.getHeaders().put(HttpHeader.CONTENT_TYPE, contentType);
    if (contentType.equals(BINARY)) {
      response.getHeaders().put(HEADER_LENGTH, jsonBytes);
    }
    if (status == HttpStatus.TOO_MANY_REQUESTS_429) {
      response.getHeaders().put(HttpHeader.RETRY_AFTER, 1);
    }
    response.write(true, ByteBuffer.wrap(body), done);
  }
}
