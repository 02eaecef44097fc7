package io.sparktensor;

import java.util.Iterator;
import org.jspecify.annotations.Nullable;

/**
 * A single pass over data that is produced as you read it. Open it in a try-with-resources: closing
 * it, also after a {@code break}, stops the work behind it and frees its threads and memory.
 */
@SuppressWarnings("IterableAndIterator") // One pass, made for a for-each loop.
public interface CloseableIterator<T extends @Nullable Object>
    extends Iterator<T>, Iterable<T>, AutoCloseable {
  @Override
  default Iterator<T> iterator() {
    return this;
  }

  @Override
  void close();
}
