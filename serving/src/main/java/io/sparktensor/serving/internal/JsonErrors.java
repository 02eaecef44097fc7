package io.sparktensor.serving.internal;

import java.io.IOException;
import org.eclipse.jetty.http.HttpStatus;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.server.handler.ErrorHandler;
import org.eclipse.jetty.util.Callback;

/** Writes the errors that Jetty raises itself as the protocol's JSON, in place of its HTML. */
public final class JsonErrors implements Request.Handler {
  static final String STOPPING = "The server is stopping. Try another.";

  @Override
  public boolean handle(Request request, Response response, Callback done) throws IOException {
    int status = response.getStatus();
    String message =
        switch (status) {
          case HttpStatus.SERVICE_UNAVAILABLE_503 -> STOPPING;
          case HttpStatus.INTERNAL_SERVER_ERROR_500 ->
              "The server failed on this request. Its log has the cause.";
          default ->
              "The request is no valid HTTP for this server: %s. Correct it."
                  .formatted(request.getAttribute(ErrorHandler.ERROR_MESSAGE));
        };
    Reply.error(status, message).send(response, done);
    return true;
  }
}
