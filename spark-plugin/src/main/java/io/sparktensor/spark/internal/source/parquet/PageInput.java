package io.sparktensor.spark.internal.source.parquet;

import static java.util.Objects.requireNonNull;

import com.github.luben.zstd.Zstd;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.Damage;
import io.sparktensor.spark.internal.session.HadoopBytes;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.Objects;
import java.util.stream.Stream;
import net.jpountz.lz4.LZ4Factory;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.bytes.BytesInput;
import org.apache.parquet.compression.CompressionCodecFactory;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.apache.parquet.hadoop.util.HadoopCodecs;
import org.jspecify.annotations.Nullable;
import org.xerial.snappy.Snappy;

/** Reads and expands the bytes of one file into the caller's arrays, which it can so reuse. */
final class PageInput implements AutoCloseable {
  /** A channel reads by way of a native buffer, which at this size stays in the cache. */
  private static final int LOCAL_STEP = 128 << 10;

  /** Turning to another column can cost a request to an object store. */
  private static final int REMOTE_READ = 8 << 20;

  static final String WRONG_LENGTH = "a page is not as long as its header says";

  long bytes;
  long nanos;

  private final @Nullable FileChannel local;

  /** Null for a local file that has no checksums of Hadoop's. */
  private final @Nullable HadoopBytes hadoop;

  private final CompressionCodecFactory codecs;

  /** A local file is read past Hadoop's checksums, which are slow. The pages have their own. */
  PageInput(Path path, Configuration conf) throws IOException {
    FileSystem system = path.getFileSystem(conf);
    codecs = HadoopCodecs.newFactory(conf, 0);
    local =
        system instanceof LocalFileSystem disk
            ? FileChannel.open(disk.pathToFile(path).toPath())
            : null;
    hadoop =
        system instanceof LocalFileSystem disk
                && !disk.pathToFile(disk.getChecksumFile(path)).exists()
            ? null
            : new HadoopBytes(path, conf);
  }

  /** Returns the least that is worth a read. */
  int leastRead() {
    return local == null ? REMOTE_READ : 16 << 10;
  }

  void read(long position, byte[] into, int at, int length) throws IOException {
    long start = System.nanoTime();
    if (local == null) {
      requireNonNull(hadoop).readFully(position, into, at, length);
    } else {
      int done = 0;
      while (done < length) {
        int count =
            local.read(
                ByteBuffer.wrap(into, at + done, Math.min(LOCAL_STEP, length - done)),
                position + done);
        if (count < 0) {
          throw new EOFException();
        }
        done += count;
      }
    }
    bytes += length;
    nanos += System.nanoTime() - start;
  }

  /** Reads a page that has no checksum of its own again, if Hadoop can check it and has not. */
  void verify(long position, byte[] into, int at, int length) throws IOException {
    if (local != null && hadoop != null) {
      hadoop.readFully(position, into, at, length);
    }
  }

  /**
   * Spark 3.5's streams for Snappy and LZ4 spin for ever on a short page, so those are not used.
   */
  @SuppressWarnings("deprecation") // The successor of toByteBuffer is not in Spark 3.5's Parquet.
  void expand(CompressionCodecName codec, ByteBuffer stored, byte[] into, int size)
      throws IOException {
    long start = System.nanoTime();
    byte[] in = stored.array();
    int at = stored.arrayOffset() + stored.position();
    int length = stored.remaining();
    long made =
        switch (codec) {
          // Snappy's native code trusts the room that it is given.
          case SNAPPY ->
              Snappy.uncompressedLength(in, at, length) == size
                  ? Snappy.uncompress(in, at, length, into, 0)
                  : -1;
          case LZ4_RAW ->
              LZ4Factory.fastestInstance()
                  .safeDecompressor()
                  .decompress(in, at, length, into, 0, size);
          case ZSTD -> Zstd.decompressByteArray(into, 0, size, in, at, length);
          default -> {
            codecs
                .getDecompressor(codec)
                .decompress(BytesInput.from(in, at, length), size)
                .toByteBuffer()
                .get(into, 0, size);
            yield size;
          }
        };
    Damage.check(made == size, WRONG_LENGTH);
    nanos += System.nanoTime() - start;
  }

  @Override
  public void close() {
    Failures.closeAll(
        Stream.<AutoCloseable>of(codecs::release, local, hadoop).filter(Objects::nonNull).toList());
  }
}
