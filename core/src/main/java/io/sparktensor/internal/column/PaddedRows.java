package io.sparktensor.internal.column;

import io.sparktensor.internal.tensor.View;

/** Rows padded into one tensor: the inside of a {@code Padded}. */
public record PaddedRows(View values, View mask, View lengths) {}
