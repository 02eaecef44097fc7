package io.sparktensor;

import java.io.Serial;
import org.jspecify.annotations.Nullable;

/**
 * An error that spark-tensor reports. The message gives the problem, the values and the remedy. The
 * middle of a very long message is left out.
 */
public final class TensorException extends RuntimeException {
  @Serial private static final long serialVersionUID = 1;

  private static final int LONGEST = 1200;

  /** Creates an exception with no cause. */
  public TensorException(String message) {
    super(bounded(message));
  }

  /** Creates an exception that was caused by another. */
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
