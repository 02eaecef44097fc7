package io.sparktensor.internal.table;

import io.sparktensor.internal.formats.FileBytes;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A folder that can be listed, and whose files are read at any position, as a table needs. */
public interface ListableFolder extends Folder {
  /**
   * One file. Its name is its path from the folder, with slashes.
   *
   * @param version if this or the size changes while the dataset is open, the file is refused
   * @param stamp goes into cache keys. It also changes when a rewrite keeps the version, and may
   *     change when the contents have not
   * @param modified when it was written, in nanoseconds since 1970, or 0 if that is not known
   */
  record File(String name, long size, String version, String stamp, long modified) {}

  /** A file or, if {@code file} is null, a folder. */
  record Entry(String name, @Nullable File file) {}

  /** Lists a subfolder, or this folder for "". A file or a missing name has no entries. */
  List<Entry> entries(String under) throws IOException;

  /** Lists the files at any depth in a subfolder, or in this folder for "". A file has none. */
  List<File> files(String under) throws IOException;

  /** Returns null for a name that is missing, or that is a folder's. */
  @Nullable File file(String name) throws IOException;

  /** Returns whether a file still has its size and its version. */
  default boolean isUnchanged(File file) throws IOException {
    File now = file(file.name());
    return now != null && now.size() == file.size() && now.version().equals(file.version());
  }

  FileBytes read(String file) throws IOException;

  /** Returns its own name in its parent. */
  String name();

  @Nullable ListableFolder parent();
}
