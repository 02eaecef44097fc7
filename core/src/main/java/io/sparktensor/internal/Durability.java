package io.sparktensor.internal;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.AccessDeniedException;
import java.nio.file.Path;
import java.util.Set;

/** Makes local files outlast a power cut, wherever the file system can. */
public final class Durability {
  /** What a mount with no fsync answers. Java gives only the text of an error number. */
  private static final Set<String> UNSUPPORTED =
      Set.of("Function not implemented", "Invalid argument", "Operation not supported");

  private Durability() {}

  public static void sync(FileChannel file) throws IOException {
    try {
      file.force(true);
    } catch (IOException e) {
      if (UNSUPPORTED.stream().noneMatch(String.valueOf(e.getMessage())::startsWith)) {
        throw e;
      }
    }
  }

  /** Syncs a file's contents, or the names in a folder. */
  public static void sync(Path path) throws IOException {
    try (FileChannel opened = FileChannel.open(path)) {
      sync(opened);
    } catch (AccessDeniedException e) {
      // Windows opens no folder, and elsewhere one may be writable and not readable.
    }
  }
}
