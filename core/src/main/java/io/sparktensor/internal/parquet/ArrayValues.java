package io.sparktensor.internal.parquet;

import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.BitSet;

/**
 * Reads lists of numbers in the layout of Spark's {@code UnsafeArrayData}: the length, the null
 * bits and the elements, each padded to 8 bytes.
 */
@SuppressWarnings("ByteBufferBackingArray") // Its buffers wrap whole arrays.
public final class ArrayValues extends ColumnValues {
  private final ListLeaf list;
  private final int width;
  private final BitSet nulls = new BitSet();

  /** The offset at which elements are decoded. It leaves space for the longest header so far. */
  private int elementsStart;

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
    int count = (int) list.read(elementsStart, Long.MAX_VALUE, nulls);
    int header = Long.BYTES * (1 + (int) ((count + Long.SIZE - 1L) / Long.SIZE));
    int size = count * width;
    list.reserve((long) Math.max(elementsStart, header) + size + Long.BYTES);
    bytes = list.buffer.array();
    if (header > elementsStart) {
      System.arraycopy(bytes, elementsStart, bytes, header, size);
      elementsStart = header;
    }
    offset = elementsStart - header;
    length = header + (size + Long.BYTES - 1) / Long.BYTES * Long.BYTES;
    Arrays.fill(bytes, offset, elementsStart, (byte) 0);
    list.buffer.putLong(offset, count).putLong(elementsStart + size, 0);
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
