package io.sparktensor.spark.internal.source.parquet;

import java.io.IOException;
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
 * folder. Those nearly always have the right permissions already.
 */
final class LocalFiles extends RawLocalFileSystem {
  /** Hive's is on Spark's class path, and makes files as Hadoop's does. */
  private static final Set<String> STOCK =
      Set.of(LocalFileSystem.class.getName(), "org.apache.hadoop.hive.ql.io.ProxyLocalFileSystem");

  /** Returns a file system that makes the same files as the given one. */
  static FileSystem orElse(FileSystem files) throws IOException {
    if (!STOCK.contains(files.getClass().getName())
        || !FileSystems.getDefault().supportedFileAttributeViews().contains("posix")) {
      return files;
    }
    FileSystem local = new LocalFileSystem(new LocalFiles());
    local.setConf(files.getConf());
    local.initialize(files.getUri(), files.getConf());
    return local;
  }

  @Override
  public void setPermission(Path path, FsPermission permission) throws IOException {
    String present =
        PosixFilePermissions.toString(Files.getPosixFilePermissions(pathToFile(path).toPath()));
    if (!present.equals(permission.toString())) {
      super.setPermission(path, permission);
    }
  }
}
