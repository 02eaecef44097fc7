package io.sparktensor.internal.column;

import io.sparktensor.internal.tensor.TensorView;

/** Rows padded into one tensor. The public {@code Padded} has the same three parts. */
public record PaddedRows(TensorView values, TensorView mask, TensorView lengths) {}
