package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.ChannelBytes;
import io.sparktensor.internal.formats.FileBytes;
import io.sparktensor.internal.parquet.PageInput;
import io.sparktensor.spark.internal.session.HadoopBytes;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Objects;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.bytes.BytesInput;
import org.apache.parquet.compression.CompressionCodecFactory;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.apache.parquet.hadoop.util.HadoopCodecs;
import org.jspecify.annotations.Nullable;

/** The pages of a file on a Hadoop file system, with Hadoop's checksums and codecs. */
final class HadoopPages extends PageInput implements AutoCloseable {
  private final FileBytes file;

  /** Set for a local file that has checksums of Hadoop's. */
  private final @Nullable FileBytes checked;

  private final CompressionCodecFactory codecs;

  private HadoopPages(
      FileBytes file, boolean local, @Nullable FileBytes checked, Configuration conf) {
    super(file, local);
    this.file = file;
    this.checked = checked;
    this.codecs = HadoopCodecs.newFactory(conf, 0);
  }

  /**
   * Opens a file. A local one bypasses Hadoop's slow checksums, which are used only for pages that
   * have none of their own.
   */
  static HadoopPages open(Path path, Configuration conf) throws IOException {
    if (!(path.getFileSystem(conf) instanceof LocalFileSystem disk)) {
      return new HadoopPages(new HadoopBytes(path, conf), false, null, conf);
    }
    return new HadoopPages(
        new ChannelBytes(disk.pathToFile(path).toPath()),
        true,
        disk.pathToFile(disk.getChecksumFile(path)).exists() ? new HadoopBytes(path, conf) : null,
        conf);
  }

  @Override
  protected void verify(long position, byte[] page, int at, int length) throws IOException {
    if (checked != null) {
      checked.readFully(position, page, at, length);
    }
  }

  @Override
  @SuppressWarnings("deprecation") // The successor of toByteBuffer is not in Spark 3.5's Parquet.
  protected void decompressWithHadoop(
      CompressionCodecName codec, ByteBuffer stored, byte[] into, int size) throws IOException {
    int at = stored.arrayOffset() + stored.position();
    codecs
        .getDecompressor(codec)
        .decompress(BytesInput.from(stored.array(), at, stored.remaining()), size)
        .toByteBuffer()
        .get(into, 0, size);
  }

  @Override
  public void close() {
    Failures.closeAll(
        Stream.<AutoCloseable>of(codecs::release, file, checked).filter(Objects::nonNull).toList());
  }
}
