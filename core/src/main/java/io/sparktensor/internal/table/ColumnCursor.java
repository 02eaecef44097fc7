package io.sparktensor.internal.table;

import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.FileRange;
import java.io.IOException;
import java.util.List;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/**
 * Reads one column row by row. It decodes a small block at a time, so a reader of rows can use the
 * decoders of blocks without holding a whole row group or record batch.
 */
public final class ColumnCursor {
  private static final int BLOCK_ROWS = 4096;
  private static final long BLOCK_BYTES = 128 << 10;

  private final BlockBuilder builder;
  private final Decoder decoder;

  /** How many rows are decoded before the block's size is checked. */
  private final int rowsPerCall;

  private final long end;
  private long decoded;
  private @Nullable Block block;
  private int row;

  /** Adds rows to a block. Each call starts where the one before ended. */
  public interface Decoder {
    void add(long from, int count, ColumnBuilder to) throws IOException;
  }

  /** Converts a value that is not null. */
  public interface Reader<T> {
    T read(BlockColumn values, int row);
  }

  public ColumnCursor(Field field, FileRange.Rows rows, Decoder decoder) {
    this.builder = BlockDecoder.builder(List.of(TableColumn.of(field)));
    this.decoder = decoder;
    this.rowsPerCall = ArrowTypes.dtype(field) == null ? 1 : BLOCK_ROWS;
    this.decoded = rows.from();
    this.end = rows.to();
    builder.expect((int) Math.min(BLOCK_ROWS, end - decoded), BLOCK_BYTES);
  }

  /** Returns what {@code reader} makes of the next row, or null for a null. */
  public <T> @Nullable T next(Reader<T> reader) throws IOException {
    if (block == null) {
      while (decoded < end
          && builder.rows() < BLOCK_ROWS
          && (builder.rows() == 0 || builder.bytes() < BLOCK_BYTES)) {
        int count = (int) Math.min(rowsPerCall, end - decoded);
        decoder.add(decoded, count, builder.column(0));
        builder.added(count);
        decoded += count;
      }
      // The next block then starts at this one's size, and is not copied as it grows.
      builder.expect(builder.rows(), BLOCK_BYTES);
      block = builder.finish();
      row = 0;
    }
    BlockColumn values = block.column(0);
    // Dropped early, so that a huge value is not held twice while Spark copies it.
    block = ++row == block.rows() ? null : block;
    return values.isNull(row - 1) ? null : reader.read(values, row - 1);
  }
}
