package io.sparktensor.torch;

import ai.djl.Device;
import ai.djl.training.dataset.Dataset;
import io.sparktensor.LoaderState;
import io.sparktensor.LoaderStats;
import java.util.List;

/** One rank's rows, for any number of epochs: a spool on local disk, or its share of a dataset. */
public interface TorchData extends AutoCloseable {
  /**
   * Starts {@code epoch}, counted from 0, and closes the one before. The same number always gives
   * the same batches. When resuming, it gives those that were left: none for an epoch before {@link
   * #firstEpoch}.
   */
  TorchBatches epoch(int epoch);

  /** Returns 0 or, when resuming, the first epoch that has batches left. */
  int firstEpoch();

  /**
   * Returns the number of batches in a whole epoch, which is the same on every rank. For a recipe
   * with an element budget it differs a little between epochs, and is that of the one started last.
   */
  long steps();

  /**
   * Returns the number of rows in this rank's spool or, for a dataset, in an epoch of all ranks.
   */
  long rows();

  /** Returns the device that the batches are on, and that the model belongs on. */
  Device device();

  /** Returns the state after the last batch that was handed out. */
  LoaderState state();

  /** Returns the statistics of the spooling and of all epochs so far. */
  LoaderStats stats();

  /**
   * Returns a DJL dataset for {@code EasyTrain.fit}, with the columns {@code inputs} as its data
   * and {@code labels} as its labels. Each pass over it is the next epoch. A ragged column gives
   * two arrays, values and offsets; a padded one gives values and mask.
   */
  Dataset asDataset(List<String> inputs, List<String> labels);

  /**
   * Closes the current epoch and deletes any spool. A worker's data is closed when its function
   * returns.
   */
  @Override
  void close();
}
