package io.sparktensor.spark;

import io.sparktensor.torch.TorchData;
import java.util.Map;

/**
 * One of the tasks that train together. Its {@link TorchData} methods are for its shard of the main
 * data.
 */
public interface TorchWorker extends TorchData {
  /** Returns this worker's rank, from 0. */
  int rank();

  /** Returns the number of workers, which is the world size. */
  int count();

  /**
   * Returns this worker's shard of the data that {@link TorchLoader#withData} added as {@code
   * name}.
   */
  TorchData data(String name);

  /**
   * Sends values to the driver's {@link TorchLoader#onReport} listener, and returns once it has
   * seen them. They may be boxed primitives, strings, such as a state's text, and byte arrays.
   */
  void report(Map<String, ?> values);
}
