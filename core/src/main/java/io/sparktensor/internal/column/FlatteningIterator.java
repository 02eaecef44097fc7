package io.sparktensor.internal.column;

import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import org.jspecify.annotations.Nullable;

/** Iterates over the items of the lists that a source gives, one list at a time. */
public final class FlatteningIterator<T extends @Nullable Object> implements Iterator<T> {
  private final PullIterator<List<T>> lists;
  private Iterator<T> current = Collections.<T>emptyIterator();
  private boolean ended;

  private FlatteningIterator(PullIterator<List<T>> lists) {
    this.lists = lists;
  }

  public static <T extends @Nullable Object> Iterator<T> of(PullIterator<List<T>> lists) {
    return new FlatteningIterator<>(lists);
  }

  @Override
  public boolean hasNext() {
    while (!current.hasNext() && !ended) {
      // Let go of this list before the next is made.
      current = Collections.<T>emptyIterator();
      List<T> list = lists.next();
      if (list == null) {
        ended = true;
      } else {
        current = list.iterator();
      }
    }
    return current.hasNext();
  }

  @Override
  public T next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    }
    return current.next();
  }
}
