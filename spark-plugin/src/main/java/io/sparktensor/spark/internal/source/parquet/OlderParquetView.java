package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.spark.internal.session.HadoopBytes;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FilterFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.format.FileMetaData;
import org.apache.parquet.format.SchemaElement;
import org.apache.parquet.format.Util;

/**
 * Shows Parquet files without the logical types that the Parquet library does not know. Spark 3.5's
 * fails on the whole footer if any column is float16. It is a file system, so that Spark's own
 * reader of the other columns sees the same.
 */
public final class OlderParquetView extends FilterFileSystem {
  private static final String SCHEME = "tensor-parquet";
  private static final int TAIL_BYTES = 8;

  private Configuration settings = new Configuration(false);

  public static void install(Configuration conf) {
    conf.set("fs." + SCHEME + ".impl", OlderParquetView.class.getName());
    conf.setBoolean("fs." + SCHEME + ".impl.disable.cache", true);
  }

  public static Path of(Path file) {
    return new Path(
        SCHEME,
        null,
        "/"
            + Base64.getUrlEncoder()
                .encodeToString(file.toUri().toString().getBytes(StandardCharsets.UTF_8)));
  }

  @Override
  public void initialize(URI name, Configuration conf) {
    settings = conf;
  }

  @Override
  public Configuration getConf() {
    return settings;
  }

  @Override
  public FileStatus getFileStatus(Path view) throws IOException {
    Path file = original(view);
    return new FileStatus(
        file.getFileSystem(settings).getFileStatus(file).getLen(), false, 1, 0, 0, view);
  }

  @Override
  public FSDataInputStream open(Path view, int bufferSize) throws IOException {
    HadoopBytes file = new HadoopBytes(original(view), settings);
    try {
      ByteBuffer footer = file.header(file.size() - TAIL_BYTES, Integer.BYTES);
      long start = file.size() - TAIL_BYTES - footer.getInt(0);
      return new FSDataInputStream(
          new Patched(file, start, plainFooter(file.header(start, footer.getInt(0)).array())));
    } catch (IOException | RuntimeException e) {
      file.close();
      throw e;
    }
  }

  /** Drops the unknown types, and keeps the length so that nothing else in the file moves. */
  private static byte[] plainFooter(byte[] footer) throws IOException {
    FileMetaData metadata = Util.readFileMetaData(new ByteArrayInputStream(footer));
    for (SchemaElement element : metadata.getSchema()) {
      if (element.isSetLogicalType() && !element.getLogicalType().isSet()) {
        element.unsetLogicalType();
      }
    }
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    Util.writeFileMetaData(metadata, out);
    return Arrays.copyOf(out.toByteArray(), footer.length);
  }

  private static Path original(Path view) {
    return new Path(
        URI.create(
            new String(Base64.getUrlDecoder().decode(view.getName()), StandardCharsets.UTF_8)));
  }

  private static final class Patched extends FSInputStream {
    private final HadoopBytes file;
    private final long start;
    private final byte[] patch;
    private long position;

    Patched(HadoopBytes file, long start, byte[] patch) {
      this.file = file;
      this.start = start;
      this.patch = patch;
    }

    @Override
    public int read(byte[] into, int offset, int length) throws IOException {
      int count = file.stream(position, file.size() - position).read(into, offset, length);
      for (long at = Math.max(position, start);
          at < Math.min(position + count, start + patch.length);
          at++) {
        into[offset + (int) (at - position)] = patch[(int) (at - start)];
      }
      position += Math.max(count, 0);
      return count;
    }

    @Override
    public int read() throws IOException {
      byte[] one = new byte[1];
      return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
    }

    @Override
    public void seek(long next) {
      position = next;
    }

    @Override
    public long getPos() {
      return position;
    }

    @Override
    public boolean seekToNewSource(long target) {
      return false;
    }

    @Override
    public void close() throws IOException {
      file.close();
    }
  }
}
