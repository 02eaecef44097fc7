package io.sparktensor;

import java.io.Serial;

/** A refusal by spark-tensor. The message gives the problem, the values and the remedy. */
public final class TensorException extends RuntimeException {
  @Serial private static final long serialVersionUID = 1;

  public TensorException(String message) {
    super(message);
  }

  public TensorException(String message, Throwable cause) {
    super(message, cause);
  }
}
