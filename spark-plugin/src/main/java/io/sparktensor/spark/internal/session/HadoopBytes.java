package io.sparktensor.spark.internal.session;

import io.sparktensor.internal.formats.FileBytes;
import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;

/** A file on any Hadoop file system. */
public final class HadoopBytes implements FileBytes {
  private final long size;
  private final FSDataInputStream in;

  public HadoopBytes(Path path, Configuration conf) throws IOException {
    FileSystem system = path.getFileSystem(conf);
    this.size = system.getFileStatus(path).getLen();
    this.in = system.open(path);
  }

  /** Returns a path's file system, without Hadoop's {@code .crc} files if it is the local one. */
  public static FileSystem rawSystem(Path path, Configuration conf) throws IOException {
    FileSystem system = path.getFileSystem(conf);
    return system instanceof LocalFileSystem local ? local.getRaw() : system;
  }

  @Override
  public long size() {
    return size;
  }

  /** Seeks and reads, since Hadoop's positioned read opens a local file anew each time. */
  @Override
  public void readFully(long position, byte[] into, int offset, int length) throws IOException {
    if (length > 0) {
      in.seek(position);
      in.readFully(into, offset, length);
    }
  }

  @Override
  public void close() throws IOException {
    in.close();
  }
}
