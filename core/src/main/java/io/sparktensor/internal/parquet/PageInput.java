package io.sparktensor.internal.parquet;

import com.github.luben.zstd.Zstd;
import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileBytes;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.zip.GZIPInputStream;
import net.jpountz.lz4.LZ4Factory;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.xerial.snappy.Snappy;

/** Reads and decompresses the pages of one file, into arrays that the caller reuses. */
public class PageInput {
  /** Remote reads are large, since a switch to another column can cost a request. */
  private static final int REMOTE_READ = 8 << 20;

  static final String WRONG_LENGTH = "a page is not as long as its header says";

  private long bytes;
  private long nanos;

  private final FileBytes file;
  private final boolean local;

  public PageInput(FileBytes file, boolean local) {
    this.file = file;
    this.local = local;
  }

  public final long bytesRead() {
    return bytes;
  }

  /** Returns the time that reading and decompressing pages has taken. */
  public final long busyNanos() {
    return nanos;
  }

  /** Returns the fewest bytes that are worth a read. */
  final int minimumRead() {
    return local ? 16 << 10 : REMOTE_READ;
  }

  final void read(long position, byte[] into, int at, int length) throws IOException {
    long start = System.nanoTime();
    file.readFully(position, into, at, length);
    bytes += length;
    nanos += System.nanoTime() - start;
  }

  /** Counts bytes that were read through a mapping of the file. */
  final void viewed(int length) {
    bytes += length;
  }

  /** Checks a page that has no checksum of its own, if its file system has one. */
  protected void verify(long position, byte[] page, int at, int length) throws IOException {}

  /** Decompresses a page whose codec needs Hadoop. */
  protected void decompressWithHadoop(
      CompressionCodecName codec, ByteBuffer stored, byte[] into, int size) throws IOException {
    throw new TensorException(
        "It is compressed with %s. Write it with Snappy, Zstandard, gzip or LZ4_RAW, or make a snapshot of it."
            .formatted(codec));
  }

  /** Avoids Spark 3.5's streams for Snappy and LZ4, which loop for ever on a short page. */
  final void decompress(CompressionCodecName codec, ByteBuffer stored, byte[] into, int size)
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
          case GZIP -> {
            try (InputStream zipped =
                new GZIPInputStream(new ByteArrayInputStream(in, at, length), 64 << 10)) {
              // Reading past the end compares the checksum.
              yield zipped.readNBytes(into, 0, size) == size && zipped.read() < 0 ? size : -1;
            }
          }
          default -> {
            decompressWithHadoop(codec, stored, into, size);
            yield size;
          }
        };
    CorruptFile.check(made == size, WRONG_LENGTH);
    nanos += System.nanoTime() - start;
  }
}
