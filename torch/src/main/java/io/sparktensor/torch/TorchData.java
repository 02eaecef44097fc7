package io.sparktensor.torch;

import ai.djl.Device;
import ai.djl.training.dataset.Dataset;
import io.sparktensor.LoaderState;
import io.sparktensor.LoaderStats;
import java.util.List;

/** Rows that give any number of epochs: a spool on local disk, or a share of a snapshot. */
public interface TorchData extends AutoCloseable {
  /**
   * Starts an epoch, and closes the one before. The same number always gives the same batches. When
   * resuming, it gives those that were left: none for an epoch before {@link #firstEpoch}.
   */
  TorchBatches epoch(int epoch);

  /** Returns 0 or, when resuming, the first epoch that has batches left. */
  int firstEpoch();

  /** Returns the batches in each whole epoch, which is the same on every worker. */
  long steps();

  /** Returns the rows in this spool, or in the whole snapshot. */
  long rows();

  /** Returns the device that the batches are on, and that the model belongs on. */
  Device device();

  /** Returns the state after the last batch that was handed out. */
  LoaderState state();

  /** Returns the statistics of the spooling and of all epochs so far. */
  LoaderStats stats();

  /**
   * Returns a DJL dataset, for {@code EasyTrain.fit}. Each pass over it is the next epoch. A ragged
   * column gives two arrays, values and offsets; a padded one gives values and mask.
   */
  Dataset asDataset(List<String> inputs, List<String> labels);

  /** Closes the current epoch and deletes the spool. A worker's data is closed for it. */
  @Override
  void close();
}
