package io.sparktensor.internal.block;

import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.RowPointer;
import java.nio.ByteBuffer;
import java.util.zip.CRC32C;

/**
 * Hashes the values of each row, whatever the layouts and the other rows of its block. States of
 * version 2 depend on it, so it must never change.
 */
public final class RowHashes {
  private static final long NULL = 0x6E756C6CL;

  private final CRC32C checksum = new CRC32C();
  private final RowPointer pointer = new RowPointer();
  private ByteBuffer source = BlockColumn.NONE;
  private ByteBuffer window = BlockColumn.NONE.duplicate();

  public long[] of(Block block) {
    long[] hashes = new long[block.rows()];
    for (BlockColumn column : block.columns().subList(0, block.schema().columns().size())) {
      for (int row = 0; row < hashes.length; row++) {
        hashes[row] = join(hashes[row], hash(column, row));
      }
    }
    return hashes;
  }

  private long hash(BlockColumn column, int row) {
    if (column.isNull(row)) {
      return NULL;
    }
    if (column.layout.isTensor()) {
      column.locate(row, pointer);
      long form = Cells.codeOf(pointer.dtype) + 1L;
      for (int axis = 0; axis < pointer.rank; axis++) {
        form = join(form, pointer.dims[axis]);
      }
      return join(
          form,
          crc(
              pointer.buffer,
              pointer.offset,
              pointer.offset + pointer.size * pointer.dtype.bytes()));
    }
    int start = column.start(row);
    int end = column.start(row + 1);
    return switch (column.layout.kind) {
      case FIXED ->
          switch (column.layout.width) {
            case Long.BYTES -> column.data.getLong(start);
            case Integer.BYTES -> column.data.getInt(start);
            default -> crc(column.data, start, end);
          };
      case BYTES -> join(end - start, crc(column.data, start, end));
      case LIST -> list(column.child(0), start, end);
      case STRUCT -> {
        long hash = 0;
        for (BlockColumn child : column.children) {
          hash = join(hash, hash(child, row));
        }
        yield hash;
      }
    };
  }

  private long list(BlockColumn items, int from, int to) {
    boolean fixed = items.layout.kind == ColumnLayout.Kind.FIXED;
    long hash = join(to - from, fixed ? crc(items.data, items.start(from), items.start(to)) : 0);
    for (int item = from; (!fixed || items.hasNulls()) && item < to; item++) {
      if (!fixed) {
        hash = join(hash, hash(items, item));
      } else if (items.isNull(item)) {
        hash = join(hash, item - from);
      }
    }
    return hash;
  }

  @SuppressWarnings("ReferenceEquality") // Equal buffers are those of equal contents.
  private long crc(ByteBuffer buffer, int from, int to) {
    if (buffer != source) {
      source = buffer;
      window = buffer.duplicate();
    }
    checksum.reset();
    checksum.update(window.limit(to).position(from));
    return checksum.getValue();
  }

  private static long join(long hash, long value) {
    return SeededHash.scramble(hash + SeededHash.GOLDEN_RATIO) + value;
  }
}
