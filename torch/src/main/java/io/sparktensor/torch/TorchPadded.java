package io.sparktensor.torch;

import ai.djl.ndarray.NDArray;

/**
 * A padded column on a device: the padded values, a mask that is true for the real ones, and each
 * row's length. The shapes are those of {@link io.sparktensor.Padded}.
 */
public record TorchPadded(NDArray values, NDArray mask, NDArray lengths) {}
