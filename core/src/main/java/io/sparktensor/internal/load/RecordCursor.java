package io.sparktensor.internal.load;

import java.nio.ByteBuffer;

/** Steps through records that the engine overwrites at each step. */
public interface RecordCursor {
  /** Moves to the next record and returns its length, or -1 at the end and from then on. */
  int advance();

  /** Writes the current record at an index of {@code target}. */
  void copyTo(ByteBuffer target, int at);
}
