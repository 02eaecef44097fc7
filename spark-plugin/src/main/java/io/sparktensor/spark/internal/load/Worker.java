package io.sparktensor.spark.internal.load;

import ai.djl.Device;
import ai.djl.training.dataset.Dataset;
import io.sparktensor.LoaderState;
import io.sparktensor.LoaderStats;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.spark.TorchWorker;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * A worker as its function sees it.
 *
 * @param all its data by name, the main data first
 */
record Worker(int rank, int count, int attempt, Map<String, TorchData> all, String inbox)
    implements TorchWorker {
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

  @Override
  public TorchData data(String name) {
    TorchData data = all.get(name);
    if (data == null) {
      throw new TensorException(
          "This worker has no data \"%s\", only %s. Add it with withData."
              .formatted(name, all.keySet()));
    }
    return data;
  }

  @Override
  public void report(Map<String, ?> values) {
    values.forEach(
        (name, value) -> {
          if (value == null || !REPORTABLE.contains(value.getClass())) {
            throw new TensorException(
                "Cannot report \"%s\", which is %s. Send a boxed primitive, a String or a byte[]."
                    .formatted(
                        name, value == null ? "null" : "a " + value.getClass().getTypeName()));
          }
        });
    WorkerInbox.sendReport(inbox, rank, attempt, values);
  }

  private TorchData main() {
    return all.values().iterator().next();
  }

  @Override
  public TorchBatches epoch(int epoch) {
    return main().epoch(epoch);
  }

  @Override
  public int firstEpoch() {
    return main().firstEpoch();
  }

  @Override
  public long steps() {
    return main().steps();
  }

  @Override
  public long rows() {
    return main().rows();
  }

  @Override
  public Device device() {
    return main().device();
  }

  @Override
  public LoaderState state() {
    return main().state();
  }

  @Override
  public LoaderStats stats() {
    return main().stats();
  }

  @Override
  public Dataset asDataset(List<String> inputs, List<String> labels) {
    return main().asDataset(inputs, labels);
  }

  @Override
  public void close() {
    Failures.closeAll(all.values());
  }
}
