package io.sparktensor.internal.table;

import io.sparktensor.internal.formats.OpenFile;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A folder that can be listed, and whose files are read at any position, as a table needs. */
public interface Tree extends Folder {
  /**
   * One file, named from the folder with slashes.
   *
   * @param version changes when its contents do
   */
  record File(String name, long size, String version) {}

  /** Lists the files at any depth under a folder in it, or with "" all. Anything else has none. */
  List<File> files(String under) throws IOException;

  /** Returns null for a name that is missing, or that is a folder's. */
  @Nullable File file(String name) throws IOException;

  OpenFile read(String file) throws IOException;

  /** Returns its own name in its parent. */
  String name();

  @Nullable Tree parent();
}
