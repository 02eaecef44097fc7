package io.sparktensor.internal.parquet;

import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.BitSet;

/**
 * Lists of numbers in Spark's layout: the length, the null bits and the elements, in whole words.
 */
@SuppressWarnings("ByteBufferBackingArray") // Its buffers wrap whole arrays.
public final class ArrayValues extends ColumnValues {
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

  @Override
  protected void addValueTo(ColumnBuilder column) {
    addList(bytes, offset, width, column);
  }

  /** Appends a list in that layout, whose null elements are zeros, to a block's column. */
  public static void addList(byte[] bytes, int offset, int width, ColumnBuilder column) {
    ByteBuffer list = TensorView.wrap(bytes);
    int count = (int) list.getLong(offset);
    int words = (int) ((count + Long.SIZE - 1L) / Long.SIZE);
    ColumnBuilder items = column.child(0);
    items.addValues(
        count,
        (out, at, all) -> out.put(at, bytes, offset + (1 + words) * Long.BYTES, all * width));
    for (int word = 0; word < words; word++) {
      for (long bits = list.getLong(offset + (1 + word) * Long.BYTES);
          bits != 0;
          bits &= bits - 1) {
        items.nullify(count - word * Long.SIZE - Long.numberOfTrailingZeros(bits));
      }
    }
    column.endRow();
  }
}
