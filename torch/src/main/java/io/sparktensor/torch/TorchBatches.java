package io.sparktensor.torch;

import ai.djl.Device;
import io.sparktensor.CloseableIterator;
import io.sparktensor.LoaderState;
import io.sparktensor.LoaderStats;
import java.util.function.Consumer;

/**
 * The batches of one epoch. Close each batch after use. Closing this closes those that are left,
 * and frees the epoch's threads and buffers.
 */
public interface TorchBatches extends CloseableIterator<TorchBatch> {
  /** Returns the device that the batches are on, and that the model belongs on. */
  Device device();

  /**
   * Returns the state after the last batch that {@code next} gave; prefetched ones do not count.
   */
  LoaderState state();

  /** Returns the statistics of this pass so far. */
  LoaderStats stats();

  /** Gives each batch to {@code step} and closes it afterwards. */
  @Override
  default void forEach(Consumer<? super TorchBatch> step) {
    for (TorchBatch each : this) {
      try (TorchBatch batch = each) {
        step.accept(batch);
      }
    }
  }
}
