package io.sparktensor.internal.column;

import org.jspecify.annotations.Nullable;

/** A stream that is pulled. The caller owns each item that it takes. */
@FunctionalInterface
public interface PullIterator<T> {
  /** Returns the next item, or null at the end and from then on. */
  @Nullable T next();
}
