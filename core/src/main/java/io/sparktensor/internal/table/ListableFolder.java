package io.sparktensor.internal.table;

import io.sparktensor.internal.formats.OpenFile;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A folder that can be listed, and whose files are read at any position, as a table needs. */
public interface ListableFolder extends Folder {
  /**
   * One file, named from the folder with slashes.
   *
   * @param version if this or the size changes while the data is open, the file is refused
   * @param stamp also changes when a rewrite keeps the version, and at times for nothing: it is for
   *     cache keys
   */
  record File(String name, long size, String version, String stamp) {}

  /** A file, or else a folder, named as a file is. */
  record Entry(String name, @Nullable File file) {}

  /** Lists one folder in it, or with "" itself. Anything else has no entries. */
  List<Entry> entries(String under) throws IOException;

  /** Lists the files at any depth under a folder in it, or with "" all. Anything else has none. */
  List<File> files(String under) throws IOException;

  /** Returns null for a name that is missing, or that is a folder's. */
  @Nullable File file(String name) throws IOException;

  OpenFile read(String file) throws IOException;

  /** Returns its own name in its parent. */
  String name();

  @Nullable ListableFolder parent();
}
