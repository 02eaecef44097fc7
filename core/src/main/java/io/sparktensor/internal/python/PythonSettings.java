package io.sparktensor.internal.python;

import java.io.Serializable;
import java.time.Duration;
import java.util.List;
import java.util.Map;

/**
 * How a model's Python functions run.
 *
 * @param path what comes before the process's own PYTHONPATH
 * @param workers how many processes there are; 0 for as many as there are callers at once
 * @param timeout how long a function may take over one batch
 */
public record PythonSettings(
    String executable,
    List<String> path,
    Map<String, String> environment,
    int workers,
    Duration timeout)
    implements Serializable {
  /** The timeout outside a server. No client is waiting, so it only ends a function that hangs. */
  public static final Duration BATCH_JOB_TIMEOUT = Duration.ofMinutes(10);

  public PythonSettings withPath(List<String> other) {
    return new PythonSettings(executable, other, environment, workers, timeout);
  }
}
