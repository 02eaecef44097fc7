package io.sparktensor.serving;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import java.time.Duration;

/**
 * How a {@link ModelServer} runs. {@code spark-tensor serve --help} describes each.
 *
 * @param port 0 for any that is free
 */
public record ServerOptions(
    String name,
    String host,
    int port,
    String device,
    int maxBatchRows,
    Duration maxWait,
    int maxRequests,
    int maxBodyBytes) {
  public ServerOptions {
    Checks.atLeast("The port", port, 0);
    Checks.atLeast("The body limit", maxBodyBytes, 1);
    if (!name.matches("\\w[\\w.-]*")) {
      throw new TensorException(
          "The model's name \""
              + name
              + "\" cannot be part of a URL. Give one of letters, digits, dots and dashes with --name.");
    }
  }

  /** Returns the defaults: loopback and the CPU. */
  public static ServerOptions of(String name, int port) {
    return new ServerOptions(
        name, "127.0.0.1", port, "cpu", 64, Duration.ofMillis(2), 256, 64 << 20);
  }
}
