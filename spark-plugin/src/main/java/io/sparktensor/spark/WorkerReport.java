package io.sparktensor.spark;

import io.sparktensor.TensorException;
import java.util.Map;

/**
 * What a worker sent with {@link TorchWorker#report}.
 *
 * @param attempt 0, unless Spark has retried a lone worker, whose function then began again
 */
public record WorkerReport(int rank, int attempt, Map<String, Object> values) {
  /** Returns a value that is a number. */
  public double number(String name) {
    if (values.get(name) instanceof Number number) {
      return number.doubleValue();
    }
    throw new TensorException(
        "This report has no number \"%s\". It has %s.".formatted(name, values.keySet()));
  }
}
