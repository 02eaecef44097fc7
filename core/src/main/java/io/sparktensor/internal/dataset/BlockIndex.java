package io.sparktensor.internal.dataset;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.table.StoredTable;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Some columns of opened data, and where its block files come from. */
interface BlockIndex {
  String kind();

  String identity();

  /** Returns null unless it is a Delta table. */
  @Nullable Long version();

  List<String> names();

  /** Returns whether all rows were shuffled together when they were written. */
  default boolean isShuffled() {
    return false;
  }

  /** Returns the class names of each chosen column that has some. A label is an index in them. */
  default Map<String, List<String>> classes() {
    return Map.of();
  }

  /** Refuses a column that cannot be read. */
  List<ColumnType> columns();

  BlockIndex select(List<String> names);

  List<StoredTable.Extent> blocks();

  /** Returns about what a block takes in the cache. */
  long footprint(int block);

  /**
   * Returns how many times their extents the blocks take with all text decoded, down to a power of
   * two.
   */
  default long textScale() {
    return 1;
  }

  /** Returns what messages call a block. */
  String name(int block);

  /** Returns its file if that is on this machine, and so needs no cache. */
  @Nullable Path local(int block);

  /** Returns the name of a block's copy in the cache. */
  String key(int block);

  void fetch(int block, BlockCache.Space space) throws IOException;

  /**
   * Returns the block file that is in a local file or a copy, or refuses that as damaged.
   *
   * @param whole whether to compare the checksum too
   */
  ByteBuffer check(int block, ByteBuffer file, boolean whole);

  /** Returns the refusal for a block whose file is gone. */
  TensorException missing(int block);
}
