package io.sparktensor.internal.column;

import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** An iterator with one method. The caller owns each item that it takes. */
@FunctionalInterface
public interface PullIterator<T> {
  /** Returns the next item, or null at the end and from then on. */
  @Nullable T next();

  /** Iterates over the items of some lists. It pulls a list only when the one before is used up. */
  static <T extends @Nullable Object> Iterator<T> flatten(PullIterator<List<T>> lists) {
    return Stream.generate(() -> Optional.ofNullable(lists.next()))
        .takeWhile(Optional::isPresent)
        .<T>flatMap(list -> list.orElseThrow().stream())
        .iterator();
  }
}
