package io.sparktensor.serving;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import java.time.Duration;

/**
 * How a {@link ModelServer} runs.
 *
 * @param name the model's name in URLs
 * @param host the address to listen on; 127.0.0.1 by default. There is no authentication
 * @param port 0 for any that is free
 * @param device {@code cpu} (the default), {@code cuda}, or one such as {@code cuda:1}
 * @param maxBatchRows requests are merged up to this many rows; 64 by default
 * @param maxWait how long a request waits for others to merge with; 2 ms by default
 * @param maxRequests with this many under way, the next gets the status 429; 256 by default
 * @param maxBodyBytes a larger body gets the status 413; 64 MiB by default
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
  /** Refuses a negative port, a body limit under 1, and a name that cannot be part of a URL. */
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

  /** Returns the default options, on loopback and the CPU, for a model's name and a port. */
  public static ServerOptions of(String name, int port) {
    return new ServerOptions(
        name, "127.0.0.1", port, "cpu", 64, Duration.ofMillis(2), 256, 64 << 20);
  }
}
