package io.sparktensor.internal.column;

import io.sparktensor.internal.tensor.TensorView;

/** Rows padded into one tensor: the inside of a {@code Padded}. */
public record PaddedRows(TensorView values, TensorView mask, TensorView lengths) {}
