package io.sparktensor.internal.load;

import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.tensor.Span;
import io.sparktensor.internal.tensor.View;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/** A chunk of records. Its rows have an identity, and can outlive it. */
public abstract class Records implements Chunk {
  private final RecordLayout layout;

  Records(RecordLayout layout) {
    this.layout = layout;
  }

  abstract ByteBuffer buffer(int row);

  /** Returns where a row's frame starts in its buffer. */
  abstract int frame(int row);

  /** Returns one row, in a form that keeps no other row's memory from being reused. */
  abstract Records detach(int row);

  /** Returns the heap that a row from {@link #detach} holds. */
  abstract long detachedBytes(int row);

  final RecordLayout layout() {
    return layout;
  }

  /** Returns the number of elements in one value; 0 for a null. */
  int elements(int column, int row) {
    return layout.elements(column, buffer(row), frame(row) + Framer.FRAME);
  }

  /** Returns a view of a row with its frame. */
  public final ByteBuffer framed(int row) {
    return buffer(row)
        .slice(frame(row), Framer.FRAME + (int) bytes(row))
        .order(ByteOrder.LITTLE_ENDIAN);
  }

  final long id(int row) {
    return Framer.id(buffer(row), frame(row));
  }

  @Override
  public long bytes(int row) {
    return Framer.length(buffer(row), frame(row));
  }

  @Override
  public final boolean locate(int column, int row, Span span, @Nullable View fill) {
    return layout.locate(column, buffer(row), frame(row) + Framer.FRAME, span, fill);
  }

  @Override
  public final @Nullable Object value(int column, int row) {
    return layout.value(column, buffer(row), frame(row) + Framer.FRAME, (int) bytes(row));
  }
}
