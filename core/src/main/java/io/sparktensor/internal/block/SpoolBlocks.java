package io.sparktensor.internal.block;

import io.sparktensor.internal.column.RowSelection;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The finished blocks of a {@link Spool}. Rows are numbered through all of them, as they lie. */
final class SpoolBlocks {
  private final List<Block> blocks = new ArrayList<>();
  private final List<Path> paths = new ArrayList<>();

  /** The number of each block's first row, and then that of all rows. */
  private long[] starts = {0};

  void add(Block block, Path file) {
    long end = rows() + block.rows();
    blocks.add(block);
    paths.add(file);
    starts = Arrays.copyOf(starts, starts.length + 1);
    starts[blocks.size()] = end;
  }

  List<Block> list() {
    return blocks;
  }

  List<Path> paths() {
    return List.copyOf(paths);
  }

  long rows() {
    return starts[starts.length - 1];
  }

  long metadata(MetadataColumn column, long row) {
    int block = blockOf(row);
    return blocks.get(block).metadata(column, (int) (row - starts[block]));
  }

  @Nullable Object value(int column, long row) {
    int block = blockOf(row);
    return blocks.get(block).value(column, (int) (row - starts[block]));
  }

  void select(long[] rows, int count, RowSelection into) {
    for (int i = 0; i < count; i++) {
      int index = blockOf(rows[i]);
      Block block = blocks.get(index);
      int row = (int) (rows[i] - starts[index]);
      into.add(block, row, block.bytes(row));
    }
  }

  private int blockOf(long row) {
    return Offsets.floor(starts, starts.length - 1, row);
  }
}
