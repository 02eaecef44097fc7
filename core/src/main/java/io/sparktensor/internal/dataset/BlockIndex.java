package io.sparktensor.internal.dataset;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.table.RowSet;
import io.sparktensor.internal.table.StoredTable;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The chosen columns of a snapshot or a table, its blocks, and how to get each as a file. */
interface BlockIndex {
  StoredTable.Summary summary();

  /** As {@link StoredTable#revision}. */
  String revision();

  /** Returns the rows of a block that are not deleted, or null if none is deleted. */
  default @Nullable RowSet kept(int block) {
    return null;
  }

  /** As {@link StoredTable#fingerprint}. */
  String fingerprint(int block);

  /** As {@link StoredTable#ownValues}. */
  default Map<Integer, Number> ownValues(String name) {
    return Map.of();
  }

  List<String> names();

  /** Returns whether all rows were shuffled together when they were written. */
  default boolean isShuffled() {
    return false;
  }

  /** Returns the class names of each chosen column that has some. A label is an index in them. */
  Map<String, List<String>> classes();

  /** Returns the columns' types, or refuses a column that cannot be read. */
  List<ColumnType> columns();

  /** Returns the same blocks with any of the summary's columns. */
  /** Returns the columns that are left out unless they are selected by name. */
  default List<String> optionalNames() {
    return List.of();
  }

  BlockIndex select(List<String> names);

  /** Estimates the bytes that a block takes in the cache. */
  long footprint(int block);

  /** Returns by what factor blocks grow when their text is decoded, down to a power of two. */
  default long textScale() {
    return 1;
  }

  /** Returns a block's name for messages. */
  String name(int block);

  /** Returns a block's file if that is on this machine, and so needs no cache. */
  @Nullable Path local(int block);

  /** Returns the name of a block's copy in the cache. */
  String key(int block);

  void fetch(int block, BlockCache.Space space) throws IOException;

  /**
   * Checks a local or cached file, and returns the part that is the block file.
   *
   * @param whole whether to compare the checksum too
   */
  ByteBuffer check(int block, ByteBuffer file, boolean whole);

  /** Returns the error for a block whose file is gone. */
  TensorException missing(int block);
}
