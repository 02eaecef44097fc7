package io.sparktensor.spark;

import io.sparktensor.TensorException;
import java.util.Map;

/**
 * What a worker sent with {@link TorchWorker#report}.
 *
 * @param rank the rank of the worker that sent it
 * @param attempt 0, unless Spark has retried a lone worker, whose function then began again
 * @param values the values by name
 */
public record WorkerReport(int rank, int attempt, Map<String, Object> values) {
  /** Returns the value called {@code name}, which must be a number. */
  public double number(String name) {
    if (values.get(name) instanceof Number number) {
      return number.doubleValue();
    }
    throw new TensorException(
        "This report has no number \"%s\". It has %s.".formatted(name, values.keySet()));
  }
}
