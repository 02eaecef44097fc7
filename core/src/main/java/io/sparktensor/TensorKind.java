package io.sparktensor;

import java.util.Locale;

/** Whether the rows of a tensor column share a shape. It is part of the column's type. */
public enum TensorKind {
  /** Every row has the same shape, so a batch is one stacked tensor. */
  FIXED,
  /** Rows may differ in shape and rank, so a batch is a {@link Ragged}. */
  RAGGED;

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
