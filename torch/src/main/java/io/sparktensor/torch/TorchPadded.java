package io.sparktensor.torch;

import ai.djl.ndarray.NDArray;

/** Padded rows on a device, in the forms of {@link io.sparktensor.Padded}. */
public record TorchPadded(NDArray values, NDArray mask, NDArray lengths) {}
