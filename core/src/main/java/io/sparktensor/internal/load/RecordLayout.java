package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.ColumnType;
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

  /** Returns a hash of the columns' names and types. */
  long fingerprint();

  default int indexOf(String column) {
    return columns().stream().map(ColumnType::name).toList().indexOf(column);
  }

  /** Returns the number of elements in one value; 0 for a null. */
  default int elements(int column, ByteBuffer buffer, int start) {
    Span span = new Span();
    ColumnType type = columns().get(column);
    View anyFill = type.isTensor() ? null : View.allocate(type.spec().dtype().orElseThrow());
    try {
      return locate(column, buffer, start, span, anyFill) ? span.size : 0;
    } catch (TensorException e) {
      throw Failures.inColumn(type.name(), e);
    }
  }
}
