package io.sparktensor.spark.internal.source;

import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Writes the rows of one file, whose tensor columns all have a dtype and a rank. */
interface Sink extends AutoCloseable {
  /** Takes Catalyst values, valid during the call, with a checked {@code View} for each tensor. */
  void write(@Nullable Object[] row) throws IOException;

  /** Completes the file. Spark also calls this before it discards one. */
  @Override
  void close() throws IOException;
}
