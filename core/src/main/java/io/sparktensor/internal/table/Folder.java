package io.sparktensor.internal.table;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** Where opened data's files are. Its text names it in messages. */
public interface Folder {
  InputStream open(String file) throws IOException;

  /** Returns a path that can be mapped, or null if the file must be fetched. */
  default @Nullable Path local(String file) {
    return null;
  }
}
