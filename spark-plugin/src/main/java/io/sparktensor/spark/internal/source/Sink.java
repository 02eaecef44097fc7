package io.sparktensor.spark.internal.source;

import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Writes the rows of one file, whose tensor columns all have a dtype and a rank. */
interface Sink {
  /**
   * Writes a row of Catalyst values, with a checked {@code TensorView} for each tensor. They are
   * valid only during the call.
   */
  void write(@Nullable Object[] row) throws IOException, InterruptedException;

  /** Completes the file. Spark also calls this before it discards one. */
  void close() throws IOException, InterruptedException;
}
