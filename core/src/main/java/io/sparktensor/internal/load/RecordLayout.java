package io.sparktensor.internal.load;

import io.sparktensor.internal.batch.ColumnType;
import io.sparktensor.internal.tensor.Span;
import io.sparktensor.internal.tensor.View;
import java.nio.ByteBuffer;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Reads the columns of a record: one row as a string of bytes, in the engine's own format. */
public interface RecordLayout {
  List<ColumnType> columns();

  /** Does {@link Chunk#locate} for the record at {@code start}. */
  boolean locate(int column, ByteBuffer buffer, int start, Span span, @Nullable View fill);

  /** Returns a value that shares nothing with the buffer. */
  @Nullable Object value(int column, ByteBuffer buffer, int start, int length);
}
