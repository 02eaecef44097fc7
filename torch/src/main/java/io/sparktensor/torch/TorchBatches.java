package io.sparktensor.torch;

import ai.djl.Device;
import io.sparktensor.CloseableIterator;
import java.util.function.Consumer;

/** One pass of batches. Close each batch after use; closing this closes those that are left. */
public interface TorchBatches extends CloseableIterator<TorchBatch> {
  /** Returns the device that the batches are on, and that the model belongs on. */
  Device device();

  /** Gives each batch to {@code step} and closes it afterwards. */
  @Override
  default void forEach(Consumer<? super TorchBatch> step) {
    while (hasNext()) {
      try (TorchBatch batch = next()) {
        step.accept(batch);
      }
    }
  }
}
