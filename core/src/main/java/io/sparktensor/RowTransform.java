package io.sparktensor;

import java.io.Serializable;
import java.util.Map;
import java.util.random.RandomGenerator;

/** Changes one row anew in every epoch: augmentation, or decoding what the table keeps encoded. */
@FunctionalInterface
public interface RowTransform extends Serializable {
  /**
   * Returns the columns to replace or add, as tensors or plain values; the others pass through. It
   * is called on several threads at once, and must return the same names for every row.
   *
   * @param random depends only on the loader's seed, the epoch and which row this is
   */
  Map<String, ?> apply(BatchRow row, RandomGenerator random) throws Exception;
}
