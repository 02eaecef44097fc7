package io.sparktensor.it;

import java.io.IOException;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;

/** The local disk under another scheme, which a subclass gives in {@code getUri}. */
public abstract class NamedFileSystem extends RawLocalFileSystem {
  /** The inherited status asks for permissions by a {@code file:} URI. */
  @Override
  public FileStatus getFileStatus(Path path) throws IOException {
    FileStatus own = super.getFileStatus(path);
    return new FileStatus(own.getLen(), own.isDirectory(), 1, 1 << 25, 0, own.getPath());
  }
}
