package io.sparktensor.spark;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.spark.internal.train.LoaderSpec;
import io.sparktensor.spark.internal.train.Worker;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.internal.load.DeviceData;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

/**
 * The {@link TorchWorker} that a user's function gets: the main data, and the other data by name.
 */
final class TaskWorker extends DeviceData implements TorchWorker {
  /** The name of a worker's main data. */
  static final String MAIN = "main";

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

  private final Worker worker;
  private final Map<String, TorchData> others = new LinkedHashMap<>();

  private TaskWorker(Worker worker, LoaderSpec main) {
    super(main.environment(), main.placement(), main.workerShard(worker));
    this.worker = worker;
  }

  /** Opens each loader's shard, calls the function, and closes them. */
  static <R> R run(
      Worker worker, Map<String, LoaderSpec> specs, TensorFunction<TorchWorker, R> function)
      throws Exception {
    try (TaskWorker self = new TaskWorker(worker, requireNonNull(specs.get(MAIN)));
        AutoCloseable unused = () -> Failures.closeAll(self.others.values())) {
      specs.forEach(
          (name, spec) -> {
            if (!name.equals(MAIN)) {
              self.others.put(name, spec.open(() -> spec.workerShard(worker)));
            }
          });
      R result = function.apply(self);
      specs.forEach((name, spec) -> spec.stats().addVerdict(self.data(name).stats()));
      return result;
    }
  }

  @Override
  public int rank() {
    return worker.rank();
  }

  @Override
  public int count() {
    return worker.worldSize();
  }

  @Override
  public TorchData data(String name) {
    TorchData data = name.equals(MAIN) ? this : others.get(name);
    if (data == null) {
      throw new TensorException(
          "This worker has no data \"%s\", only %s. Add it with withData."
              .formatted(name, Stream.concat(Stream.of(MAIN), others.keySet().stream()).toList()));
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
          if (value instanceof byte[] bytes) {
            HeapGuard.checkCarries("A report", bytes.length);
          }
        });
    worker.report(values);
  }
}
