package io.sparktensor.internal.formats;

import io.sparktensor.TensorException;

/** Makes the errors for a damaged or truncated file. */
public final class CorruptFile {
  private CorruptFile() {}

  public static TensorException of(String detail) {
    return new TensorException("It is damaged: " + detail + ". Copy or write it again.");
  }

  static TensorException truncated(long promised, long held) {
    return new TensorException(
        "It is truncated: the header promises %d bytes, and it holds only %d. Copy or write it again."
            .formatted(promised, held));
  }

  public static void check(boolean valid, String detail) {
    if (!valid) {
      throw of(detail);
    }
  }
}
