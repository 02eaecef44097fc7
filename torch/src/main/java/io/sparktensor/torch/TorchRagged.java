package io.sparktensor.torch;

import ai.djl.ndarray.NDArray;

/** A ragged column on its batch's device, in the forms of {@link io.sparktensor.Ragged}. */
public interface TorchRagged {
  /** Returns every element of every row, on one axis. */
  NDArray values();

  /** Returns int64[rows + 1], counted in elements. */
  NDArray offsets();

  /** Returns the offsets without the last, as {@code EmbeddingBag} takes them by default. */
  NDArray starts();

  /** Returns int64[rows, rank]. An axis that a row lacks is -1. */
  NDArray shapes();

  /** Pads every axis at its end, by way of the host. The loader's {@code pad} option is faster. */
  TorchPadded padded(Number fill);
}
