package io.sparktensor.internal.column;

import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.FieldVector;

/** Converts the columns whose types only the engine knows to and from Arrow. */
public interface ValueCodec {
  FieldVector toArrow(Column column, BufferAllocator allocator);

  /** Returns a column that shares nothing with the vector. */
  Column fromArrow(FieldVector vector);
}
