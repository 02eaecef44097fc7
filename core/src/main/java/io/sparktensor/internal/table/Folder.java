package io.sparktensor.internal.table;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** The location of a dataset's files. Messages name it by its {@code toString}. */
public interface Folder {
  InputStream open(String file) throws IOException;

  /** Returns a path that can be mapped, or null if the file must be fetched. */
  default @Nullable Path local(String file) {
    return null;
  }
}
