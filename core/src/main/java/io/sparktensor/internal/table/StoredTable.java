package io.sparktensor.internal.table;

import io.sparktensor.internal.block.Block;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * An open table of any format: its columns, and its rows as numbered blocks that are decoded on
 * demand. Implementations must be thread-safe. {@link TableFormats} says how to add one.
 */
public interface StoredTable {
  /** The kind of a table of Parquet files with no log. */
  String PARQUET_FILES = "Parquet files";

  /**
   * The size of one block, which is never empty.
   *
   * @param rows all that it stores, deleted ones too
   * @param bytes the size by which it is counted in a shuffle window, whichever columns are read
   */
  record Extent(int rows, long bytes) {}

  /**
   * What is known of a table or a snapshot once it is open.
   *
   * @param kind what messages call the format, such as "Parquet files"
   * @param identity a {@link StoredTable#digest} of the contents, which resume states store
   * @param version the one that was opened, or null for a format that has none
   * @param names those of all columns, in order
   * @param blocks in the order of their rows
   */
  record Summary(
      String kind,
      String identity,
      @Nullable Long version,
      List<String> names,
      List<Extent> blocks) {}

  Summary summary();

  /**
   * Returns what finds these rows again once more are appended, or "" if nothing can. Resume states
   * store it, and Python's is the same.
   */
  default String revision() {
    return Objects.toString(summary().version(), "");
  }

  /** Returns the rows of a block that are not deleted, or null if none is deleted. */
  default @Nullable RowSet kept(int block) {
    return null;
  }

  /** Returns what seeds a block's random split. It is the same in Python, and for a copy. */
  String fingerprint(int block);

  /**
   * Returns, by block, what a split hashes in place of a partition's value. A new folder may change
   * such a column's type, and must not change the hashes of the others.
   */
  default Map<Integer, Number> ownValues(String name) {
    return Map.of();
  }

  /** Returns those of the columns that are left out unless they are selected by name. */
  default List<String> optionalNames() {
    return List.of();
  }

  /** Returns a selected column's type, or refuses one that cannot be read. */
  TableColumn column(String name);

  /** Returns a column's class names, which may be none. Refuses files whose names differ. */
  List<String> classes(String name);

  /** Estimates the bytes of some columns of a block, once they are decoded. */
  long bytes(int block, List<TableColumn> columns);

  /**
   * Returns the ratio of the blocks' decoded size to their extents, rounded down to a power of two.
   * It is above 1 for dictionary-encoded text.
   */
  default long textScale() {
    return 1;
  }

  /** Returns what messages call a block. */
  String name(int block);

  /** Returns a cache key, which must change whenever those columns of the block do. */
  String key(int block, List<TableColumn> columns);

  /**
   * Decodes some columns of a block's stored rows onto the heap, usually with {@link BlockDecoder}.
   */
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
