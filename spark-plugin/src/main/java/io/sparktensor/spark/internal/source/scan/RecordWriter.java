package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.internal.parquet.ColumnValues;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.DataType;

/**
 * Writes the current values of some columns as the very bytes of the {@code UnsafeRow} that Spark
 * would make: for a filter to test, and for the orders and states that depend on those.
 */
@SuppressWarnings("ByteBufferBackingArray") // Its buffer wraps a whole array.
final class RecordWriter {
  static final byte[] NO_BYTES = {};

  private ByteBuffer record = TensorView.wrap(NO_BYTES);
  private final boolean[] inline;
  private final int firstSlot;

  RecordWriter(List<DataType> types) {
    inline = new boolean[types.size()];
    for (int i = 0; i < inline.length; i++) {
      inline[i] = UnsafeRow.isFixedLength(types.get(i));
    }
    firstSlot = UnsafeRow.calculateBitSetWidthInBytes(inline.length);
  }

  int size(ColumnValues[] columns) {
    long size = firstSlot + (long) inline.length * Long.BYTES;
    for (int i = 0; i < inline.length; i++) {
      size += inline[i] || columns[i].isNull ? 0 : words(columns[i].length);
    }
    if (size > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A row of " + size + " bytes");
    }
    return (int) size;
  }

  /** Returns an array that starts with the record, until the next call. */
  byte[] write(ColumnValues[] columns) {
    int size = size(columns);
    record = record.capacity() < size ? TensorView.wrap(new byte[size]) : record;
    for (int word = 0; word < firstSlot; word += Long.BYTES) {
      record.putLong(word, 0);
    }
    int end = firstSlot + inline.length * Long.BYTES;
    for (int i = 0; i < inline.length; i++) {
      ColumnValues column = columns[i];
      long slot = 0;
      if (column.isNull) {
        record.put(i / Byte.SIZE, (byte) (record.get(i / Byte.SIZE) | 1 << (i % Byte.SIZE)));
      } else if (inline[i]) {
        slot = column.bits;
      } else {
        slot = (long) end << Integer.SIZE | column.length;
        int padded = words(column.length);
        if (padded > 0) {
          record
              .putLong(end + padded - Long.BYTES, 0)
              .put(end, column.bytes, column.offset, column.length);
        }
        end += padded;
      }
      record.putLong(firstSlot + i * Long.BYTES, slot);
    }
    return record.array();
  }

  private static int words(int bytes) {
    return (bytes + Long.BYTES - 1) & -Long.BYTES;
  }
}
