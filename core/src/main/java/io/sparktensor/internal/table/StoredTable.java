package io.sparktensor.internal.table;

import io.sparktensor.internal.block.Block;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What is known of a table before any block is decoded. Several threads may use it. */
public interface StoredTable {
  /**
   * One block, which has rows.
   *
   * @param bytes what it counts for in a window, whichever columns are read
   */
  record Extent(int rows, long bytes) {}

  /** Returns what it is, such as "Parquet files". */
  String kind();

  String identity();

  /** Returns null unless it is a Delta table. */
  default @Nullable Long version() {
    return null;
  }

  List<String> names();

  /** Refuses a column that cannot be read, which so does no harm if it is left out. */
  TableColumn column(String name);

  /** Returns a column's class names, which may be none. Refuses files whose names differ. */
  List<String> classes(String name);

  List<Extent> blocks();

  /** Estimates the bytes of some columns of a block, once they are decoded. */
  long bytes(int block, List<TableColumn> columns);

  /**
   * Returns how many times their extents the blocks take with all text decoded, down to a power of
   * two.
   */
  default long textScale() {
    return 1;
  }

  /** Returns what messages call a block. */
  String name(int block);

  /** Returns text that differs whenever those columns of the block do. */
  String key(int block, List<TableColumn> columns);

  /** Returns a block on the heap. */
  Block decode(int block, List<TableColumn> columns);

  static String digest(String text) {
    return digest(text.getBytes(StandardCharsets.UTF_8));
  }

  static String digest(byte[] bytes) {
    try {
      return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes), 0, 16);
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError(e);
    }
  }
}
