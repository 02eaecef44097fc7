package io.sparktensor.internal.order;

/** How workers come to take the same number of steps. The names are stored in states. */
public enum UnevenSteps {
  /** The last batches are made smaller. */
  SHRINK,
  /** The rows that are left over are dropped. */
  DROP,
  /** Batches are filled up with repeated rows. */
  FILL
}
