package io.sparktensor.spark;

import io.sparktensor.torch.TorchData;
import java.util.Map;

/**
 * One of the tasks that train together. As a {@link TorchData}, it is its shard of the main data.
 */
public interface TorchWorker extends TorchData {
  /** Returns its number, from 0. */
  int rank();

  /** Returns the number of workers. */
  int count();

  /** Returns its shard of data that was added with {@link TorchLoader#withData}. */
  TorchData data(String name);

  /**
   * Sends values to the driver's {@link TorchLoader#onReport} listener, and returns once it has
   * seen them. They may be boxed primitives, strings, such as a state's text, and byte arrays.
   */
  void report(Map<String, ?> values);
}
