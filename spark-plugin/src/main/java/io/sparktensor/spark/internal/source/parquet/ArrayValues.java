package io.sparktensor.spark.internal.source.parquet;

import java.io.IOException;
import java.util.Arrays;
import java.util.BitSet;

/**
 * Lists of numbers in Spark's layout: the length, the null bits and the elements, in whole words.
 */
@SuppressWarnings("ByteBufferBackingArray") // Its buffers wrap whole arrays.
final class ArrayValues extends ColumnValues {
  private final ListLeaf list;
  private final int width;
  private final BitSet nulls = new BitSet();

  /** Where the elements are read to: past the longest header so far. */
  private int room;

  ArrayValues(ListLeaf list, int width) {
    this.list = list;
    this.width = width;
  }

  @Override
  public void next() throws IOException {
    isNull = list.skipNull();
    if (isNull) {
      return;
    }
    nulls.clear();
    int count = (int) list.read(room, Long.MAX_VALUE, nulls);
    int header = Long.BYTES * (1 + (int) ((count + Long.SIZE - 1L) / Long.SIZE));
    int size = count * width;
    list.reserve((long) Math.max(room, header) + size + Long.BYTES);
    bytes = list.buffer.array();
    if (header > room) {
      System.arraycopy(bytes, room, bytes, header, size);
      room = header;
    }
    offset = room - header;
    length = header + (size + Long.BYTES - 1) / Long.BYTES * Long.BYTES;
    Arrays.fill(bytes, offset, room, (byte) 0);
    list.buffer.putLong(offset, count).putLong(room + size, 0);
    if (!nulls.isEmpty()) {
      list.buffer.put(offset + Long.BYTES, nulls.toByteArray());
    }
  }
}
