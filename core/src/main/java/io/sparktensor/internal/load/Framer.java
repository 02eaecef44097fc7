package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.Span;
import io.sparktensor.internal.tensor.View;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.jspecify.annotations.Nullable;

/**
 * Puts a partition's records behind frames. A frame holds the record's length and its id, which
 * says which row it is wherever it goes: a hash of its key if there is one, else its position.
 */
public final class Framer {
  /** The bytes in front of each record. */
  public static final int FRAME = Integer.BYTES + Long.BYTES;

  private static final int POSITION_BITS = 40;
  private static final int UNREAD = -2;

  private final RecordCursor cursor;
  private final RecordLayout layout;
  private final int keyColumn;
  private final Span span = new Span();
  private long position;
  private int length = UNREAD;

  public Framer(RecordCursor cursor, RecordLayout layout, int partition, @Nullable String key) {
    this.cursor = cursor;
    this.layout = layout;
    this.keyColumn = key == null ? -1 : layout.indexOf(key);
    this.position = (long) partition << POSITION_BITS;
  }

  static int length(ByteBuffer buffer, int frame) {
    return buffer.getInt(frame);
  }

  static long id(ByteBuffer buffer, int frame) {
    return buffer.getLong(frame + Integer.BYTES);
  }

  public RecordLayout layout() {
    return layout;
  }

  /** Returns the size of the next record with its frame, or -1 at the end. */
  int peek() {
    if (length == UNREAD) {
      length = cursor.advance();
    }
    return length < 0 ? -1 : FRAME + length;
  }

  /** Writes the record that {@link #peek} measured. */
  void take(ByteBuffer target, int at) {
    cursor.copyTo(target, at + FRAME);
    target
        .putInt(at, length)
        .putLong(at + Integer.BYTES, keyColumn < 0 ? position++ : hashOfKey(target, at + FRAME));
    length = UNREAD;
  }

  /** Returns the next framed record in an array of its own, or null at the end. */
  public byte @Nullable [] next() {
    int size = peek();
    if (size < 0) {
      return null;
    }
    byte[] framed = new byte[size];
    take(View.wrap(framed), 0);
    return framed;
  }

  private long hashOfKey(ByteBuffer buffer, int start) {
    ColumnType column = layout.columns().get(keyColumn);
    if (column.form() == ColumnType.Form.NUMBER
        && layout.locate(keyColumn, buffer, start, span, null)) {
      return Elements.asLong(span.view());
    }
    Object key = layout.value(keyColumn, buffer, start, length);
    if (key == null) {
      throw new TensorException(
          "The key column \"%s\" holds a null. Give every row a key of its own."
              .formatted(column.name()));
    }
    byte[] bytes =
        key instanceof byte[] raw ? raw : key.toString().getBytes(StandardCharsets.UTF_8);
    long hash = bytes.length;
    for (byte next : bytes) {
      hash = Mix.scramble(hash + next) + 1;
    }
    return hash;
  }
}
