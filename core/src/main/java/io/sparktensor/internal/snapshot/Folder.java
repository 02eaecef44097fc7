package io.sparktensor.internal.snapshot;

import java.io.IOException;
import java.io.InputStream;
import java.io.Serial;
import java.io.Serializable;
import java.net.URI;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** Where a snapshot's files are. Its text names it in messages. */
public interface Folder {
  InputStream open(String file) throws IOException;

  /** Returns a path that can be mapped, or null if the file must be fetched. */
  default @Nullable Path local(String file) {
    return null;
  }

  static Folder of(Path folder) {
    return new Nio(folder.toAbsolutePath());
  }

  /** It travels as its URI. */
  record Nio(Path path) implements Folder, Serializable {
    @Override
    public InputStream open(String file) throws IOException {
      return Files.newInputStream(path.resolve(file));
    }

    @Override
    public @Nullable Path local(String file) {
      return path.getFileSystem().equals(FileSystems.getDefault()) ? path.resolve(file) : null;
    }

    @Override
    public String toString() {
      return path.toString();
    }

    @Serial
    private Object writeReplace() {
      return new Sent(path.toUri());
    }

    private record Sent(URI uri) implements Serializable {
      @Serial
      private Object readResolve() {
        return new Nio(Path.of(uri));
      }
    }
  }
}
