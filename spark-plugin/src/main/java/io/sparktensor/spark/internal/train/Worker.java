package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.torch.TorchData;
import java.util.Map;
import java.util.Set;

/**
 * One worker in its task.
 *
 * @param all its data by name, the main data first
 */
public record Worker(int rank, int count, int attempt, Map<String, TorchData> all, String inbox)
    implements AutoCloseable {
  private static final Set<Class<?>> REPORTABLE =
      Set.of(
          Boolean.class,
          Byte.class,
          Short.class,
          Integer.class,
          Long.class,
          Float.class,
          Double.class,
          String.class,
          byte[].class);

  public TorchData data(String name) {
    TorchData data = all.get(name);
    if (data == null) {
      throw new TensorException(
          "This worker has no data \"%s\", only %s. Add it with withData."
              .formatted(name, all.keySet()));
    }
    return data;
  }

  public void report(Map<String, ?> values) {
    values.forEach(
        (name, value) -> {
          if (value == null || !REPORTABLE.contains(value.getClass())) {
            throw new TensorException(
                "Cannot report \"%s\", which is %s. Send a boxed primitive, a String or a byte[]."
                    .formatted(
                        name, value == null ? "null" : "a " + value.getClass().getTypeName()));
          }
          if (value instanceof byte[] bytes) {
            HeapGuard.checkCarries("A report", bytes.length);
          }
        });
    WorkerInbox.sendReport(inbox, rank, attempt, values);
  }

  @Override
  public void close() {
    Failures.closeAll(all.values());
  }
}
