package io.sparktensor.spark.internal.session;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Set;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;

/**
 * Hadoop's local file system, less the {@code chmod} process that it starts for each new file and
 * folder.
 */
public final class LocalFiles extends RawLocalFileSystem {
  /** Hive's is on Spark's class path, and makes files as Hadoop's does. */
  private static final Set<String> WITH_CHECKSUMS =
      Set.of(LocalFileSystem.class.getName(), "org.apache.hadoop.hive.ql.io.ProxyLocalFileSystem");

  private LocalFiles() {}

  /** Returns a file system that makes the same files as the given one. */
  public static FileSystem orElse(FileSystem files) throws IOException {
    boolean isRaw = files.getClass() == RawLocalFileSystem.class;
    if (!(isRaw || WITH_CHECKSUMS.contains(files.getClass().getName()))
        || !FileSystems.getDefault().supportedFileAttributeViews().contains("posix")) {
      return files;
    }
    FileSystem local = isRaw ? new LocalFiles() : new LocalFileSystem(new LocalFiles());
    local.setConf(files.getConf());
    local.initialize(files.getUri(), files.getConf());
    return local;
  }

  /**
   * Makes a file that does not exist yet. On the raw local file system, the result is a {@link
   * FileOutputStream}, whose channel takes a direct buffer with no copy.
   */
  public static OutputStream newFile(FileSystem files, Path path) throws IOException {
    FileSystem system = orElse(files);
    OutputStream out = system.create(path, false);
    if (!(system instanceof LocalFiles local)) {
      return out;
    }
    out.close();
    return new FileOutputStream(local.pathToFile(path), true);
  }

  @Override
  public void setPermission(Path path, FsPermission permission) throws IOException {
    java.nio.file.Path file = pathToFile(path).toPath();
    String wanted = permission.toString();
    if (PosixFilePermissions.toString(Files.getPosixFilePermissions(file)).equals(wanted)) {
      return;
    }
    // Java cannot set the sticky bit, and would clear the setgid bit that a folder has inherited.
    if (permission.getStickyBit() || Files.isDirectory(file)) {
      super.setPermission(path, permission);
    } else {
      Files.setPosixFilePermissions(file, PosixFilePermissions.fromString(wanted));
    }
  }
}
