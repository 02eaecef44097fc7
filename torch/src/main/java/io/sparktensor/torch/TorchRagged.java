package io.sparktensor.torch;

import ai.djl.ndarray.NDArray;

/** A ragged column on its batch's device, with the same arrays as {@link io.sparktensor.Ragged}. */
public interface TorchRagged {
  /** Returns every element of every row, on one axis. */
  NDArray values();

  /**
   * Returns where each row starts in the values, and then the end: int64[rows + 1], in elements.
   */
  NDArray offsets();

  /** Returns the offsets without the last, as {@code EmbeddingBag} takes them by default. */
  NDArray starts();

  /** Returns each row's shape: int64[rows, rank]. An axis that a row lacks is -1. */
  NDArray shapes();

  /**
   * Pads every axis at its end with {@code fill}, by way of the host. The loader's {@code pad}
   * option is faster.
   */
  TorchPadded padded(Number fill);
}
