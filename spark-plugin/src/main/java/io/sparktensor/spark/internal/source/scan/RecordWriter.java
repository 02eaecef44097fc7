package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.internal.parquet.ColumnValues;
import io.sparktensor.internal.tensor.Shapes;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.unsafe.array.ByteArrayMethods;

/**
 * Writes the current values of some columns as exactly the {@code UnsafeRow} that Spark would make.
 * Filters are evaluated on it, and shuffle orders and old resume states depend on its size and
 * bytes.
 */
final class RecordWriter {
  static final byte[] NO_BYTES = {};

  private final UnsafeRowWriter writer;
  private final boolean[] inline;
  private final int firstSlot;

  RecordWriter(List<DataType> types) {
    writer = new UnsafeRowWriter(types.size());
    inline = new boolean[types.size()];
    for (int i = 0; i < inline.length; i++) {
      inline[i] = UnsafeRow.isFixedLength(types.get(i));
    }
    firstSlot = UnsafeRow.calculateBitSetWidthInBytes(inline.length);
  }

  int size(ColumnValues[] columns) {
    long size = firstSlot + (long) inline.length * Long.BYTES;
    for (int i = 0; i < inline.length; i++) {
      size +=
          inline[i] || columns[i].isNull
              ? 0
              : ByteArrayMethods.roundNumberOfBytesToNearestWord(columns[i].length);
    }
    if (size > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A row of " + size + " bytes");
    }
    return (int) size;
  }

  /** Returns an array that starts with the record. It is valid until the next call. */
  byte[] write(ColumnValues[] columns) {
    writer.reset();
    writer.zeroOutNullBytes();
    for (int i = 0; i < inline.length; i++) {
      ColumnValues column = columns[i];
      if (column.isNull) {
        writer.setNullAt(i);
      } else if (inline[i]) {
        writer.write(i, column.bits);
      } else {
        writer.write(i, column.bytes, column.offset, column.length);
      }
    }
    return writer.getBuffer();
  }
}
