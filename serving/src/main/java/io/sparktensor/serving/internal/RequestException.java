package io.sparktensor.serving.internal;

import org.eclipse.jetty.http.HttpStatus;
import org.jspecify.annotations.Nullable;

/** An HTTP error status, with a message for the client. */
final class RequestException extends RuntimeException {
  private static final int QUOTED = 120;

  final int status;

  /** The request's field that is wrong, if the protocol names one. */
  final @Nullable String field;

  RequestException(int status, String message) {
    this(status, message, null);
  }

  private RequestException(int status, @Nullable String message, @Nullable String field) {
    super(message, null, false, false);
    this.status = status;
    this.field = field;
  }

  RequestException about(String name) {
    return new RequestException(status, getMessage(), quote(name));
  }

  /** Cuts short what a client has sent. */
  static String quote(Object value) {
    return shorten(value.toString(), QUOTED);
  }

  /** Returns a 400. Each value is cut short, since the client may have sent it. */
  static RequestException bad(String format, Object... values) {
    Object[] quoted = new Object[values.length];
    for (int i = 0; i < values.length; i++) {
      quoted[i] = quote(values[i]);
    }
    return new RequestException(HttpStatus.BAD_REQUEST_400, String.format(format, quoted));
  }

  static void unless(boolean holds, String format, Object... values) {
    if (!holds) {
      throw bad(format, values);
    }
  }

  /** Leaves out the middle, because a message ends with its cause or its remedy. */
  static String shorten(String text, int most) {
    int points = text.codePointCount(0, text.length());
    return points <= most
        ? text
        : text.substring(0, text.offsetByCodePoints(0, most / 2))
            + "..."
            + text.substring(text.offsetByCodePoints(text.length(), -most / 2));
  }
}
