package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.spark.internal.session.LocalFiles;
import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.hadoop.util.HadoopOutputFile;
import org.apache.parquet.hadoop.util.HadoopStreams;
import org.apache.parquet.io.OutputFile;
import org.apache.parquet.io.PositionOutputStream;
import org.jspecify.annotations.Nullable;

/** A new file on a Hadoop file system. Parquet's own class makes a system call for each 4 KB. */
final class BufferedOutputFile implements OutputFile, AutoCloseable {
  private static final int BUFFER_BYTES = 256 << 10;

  private final Path path;
  private final FileSystem files;
  private final OutputFile plain;
  private @Nullable PositionOutputStream stream;

  BufferedOutputFile(Path path, Configuration conf) throws IOException {
    this.path = path;
    this.files = LocalFiles.orElse(path.getFileSystem(conf));
    this.plain = HadoopOutputFile.fromPath(path, conf);
  }

  @Override
  public PositionOutputStream create(long blockSizeHint) throws IOException {
    long blockSize = Math.max(defaultBlockSize(), blockSizeHint);
    stream =
        HadoopStreams.wrap(
            files.create(path, false, BUFFER_BYTES, files.getDefaultReplication(path), blockSize));
    return stream;
  }

  @Override
  public PositionOutputStream createOrOverwrite(long blockSizeHint) {
    throw new UnsupportedOperationException("A task writes only new files.");
  }

  @Override
  public boolean supportsBlockSize() {
    return plain.supportsBlockSize();
  }

  @Override
  public long defaultBlockSize() {
    return plain.defaultBlockSize();
  }

  /** Closes a file that will get no footer. */
  @Override
  public void close() throws IOException {
    if (stream != null) {
      stream.close();
    }
  }
}
