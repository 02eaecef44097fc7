package io.sparktensor;

import java.io.Serial;
import org.jspecify.annotations.Nullable;

/**
 * A refusal by spark-tensor. The message gives the problem, the values and the remedy. One that
 * quotes a long input loses its middle.
 */
public final class TensorException extends RuntimeException {
  @Serial private static final long serialVersionUID = 1;

  private static final int LONGEST = 1200;

  public TensorException(String message) {
    super(bounded(message));
  }

  public TensorException(String message, Throwable cause) {
    super(bounded(message), cause);
  }

  private static @Nullable String bounded(@Nullable String message) {
    return message == null || message.length() <= LONGEST
        ? message
        : message.substring(0, LONGEST / 2 - 3)
            + " … "
            + message.substring(message.length() - LONGEST / 2);
  }
}
