package io.sparktensor.internal.load;

import io.sparktensor.internal.batch.Selection;
import io.sparktensor.internal.batch.Source;

/** The rows of one pass over the data, batch by batch. */
public interface Feed extends Source<Selection>, AutoCloseable {
  /** Frees what the feed holds outside its workspace. No thread is reading it any more. */
  @Override
  default void close() {}
}
