package io.sparktensor.internal.column;

import static java.util.Objects.requireNonNull;

import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** An iterator with one method. The caller owns each item that it takes. */
@FunctionalInterface
public interface PullIterator<T> {
  /** Returns the next item, or null at the end and from then on. */
  @Nullable T next();

  /** Iterates over the items of some lists. It pulls a list only when the one before is used up. */
  static <T extends @Nullable Object> Iterator<T> flatten(PullIterator<List<T>> lists) {
    return Stream.<@Nullable List<T>>generate(lists::next)
        .takeWhile(Objects::nonNull)
        .<T>flatMap(list -> requireNonNull(list).stream())
        .iterator();
  }
}
