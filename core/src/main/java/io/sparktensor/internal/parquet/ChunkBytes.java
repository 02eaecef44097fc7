package io.sparktensor.internal.parquet;

import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.zip.CRC32;
import org.apache.parquet.format.PageHeader;
import org.apache.parquet.format.Util;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.jspecify.annotations.Nullable;

/** Reads the pages of one column chunk, one at a time, into reused arrays. */
final class ChunkBytes {
  /** The highest compression ratio that Snappy and LZ4 can reach. */
  private static final int MOST_EXPANSION = 256;

  /** Usually enough for the next page's header. */
  private static final int LOOK_AHEAD = 512;

  private static final String TRUNCATED = "a column ends before its pages do";

  private final PageInput input;
  private final ColumnChunk chunk;
  private final long end;
  private byte[] window = {};
  private byte[] decompressed = {};
  private @Nullable ByteBuffer mapped;

  // The unread part of the window, and the position in the file that follows it.
  private int from;
  private int to;
  private long position;

  private final InputStream headers =
      new InputStream() {
        @Override
        public int read() throws IOException {
          return Byte.toUnsignedInt(take(1).get());
        }

        @Override
        public int read(byte[] into, int at, int length) throws IOException {
          take(length).get(into, at, length);
          return length;
        }
      };

  ChunkBytes(PageInput input, ColumnChunk chunk) {
    this.input = input;
    this.chunk = chunk;
    this.position = chunk.start();
    this.end = position + chunk.storedBytes();
  }

  /** Returns whether its values lie in the file as they are, and take so many bytes on average. */
  boolean hasBareValuesOf(int bytes) {
    return chunk.codec() == CompressionCodecName.UNCOMPRESSED
        && chunk.storedBytes() / bytes >= chunk.entries();
  }

  /** Gives pages as views of the mapped file from here on, if they have checksums of their own. */
  void viewIn(ByteBuffer file) {
    mapped = file;
  }

  /** Returns where in the file the next header or page starts. */
  long unreadStart() {
    return position - (to - from);
  }

  /** Reads the next header. Its page must then be read or skipped. */
  PageHeader header() throws IOException {
    PageHeader header = Util.readPageHeader(headers);
    int stored = header.getCompressed_page_size();
    CorruptFile.check(stored >= 0 && stored <= end - position + (to - from), TRUNCATED);
    return header;
  }

  void skip(PageHeader header) {
    int held = Math.min(header.getCompressed_page_size(), to - from);
    from += held;
    position += header.getCompressed_page_size() - held;
  }

  /** Returns a page as it is stored. It is valid until the next header is read. */
  ByteBuffer read(PageHeader header) throws IOException {
    int size = header.getCompressed_page_size();
    ByteBuffer page;
    if (mapped != null && header.isSetCrc()) {
      page = mapped.slice((int) unreadStart(), size).order(ByteOrder.LITTLE_ENDIAN);
      input.viewed(Math.max(0, size - (to - from)));
      skip(header);
    } else {
      page = take(size);
    }
    if (header.isSetCrc()) {
      CRC32 checksum = new CRC32();
      checksum.update(page.duplicate());
      CorruptFile.check(
          (int) checksum.getValue() == header.getCrc(), "a page does not match its checksum");
    } else {
      int start = from - page.remaining();
      input.verify(position - (to - start), window, start, page.remaining());
    }
    return page;
  }

  /** Decompresses the rest of {@code stored}. The result is valid until the next header is read. */
  ByteBuffer decompress(ByteBuffer stored, int size) throws IOException {
    CompressionCodecName codec = chunk.codec();
    if (codec == CompressionCodecName.UNCOMPRESSED || size == 0) {
      return DataPages.take(stored, size);
    }
    boolean bounded = codec == CompressionCodecName.SNAPPY || codec == CompressionCodecName.LZ4_RAW;
    CorruptFile.check(
        size > 0
            && size <= chunk.uncompressedBytes()
            && (!bounded || size / MOST_EXPANSION <= stored.remaining()),
        PageInput.WRONG_LENGTH);
    decompressed = decompressed.length < size ? new byte[capacityFor(size)] : decompressed;
    input.decompress(codec, stored, decompressed, size);
    return DataPages.take(TensorView.wrap(decompressed), size);
  }

  private ByteBuffer take(int length) throws IOException {
    int held = to - from;
    if (held < length) {
      CorruptFile.check(length - held <= end - position, TRUNCATED);
      int more =
          (int)
              Math.min(
                  Math.min(end - position, Shapes.MAX_BYTES - held),
                  Math.max((long) length - held + LOOK_AHEAD, input.minimumRead()));
      byte[] next = window.length < held + more ? new byte[capacityFor(held + more)] : window;
      System.arraycopy(window, from, next, 0, held);
      window = next;
      input.read(position, window, held, more);
      position += more;
      from = 0;
      to = held + more;
    }
    from += length;
    return ByteBuffer.wrap(window, from - length, length).slice().order(ByteOrder.LITTLE_ENDIAN);
  }

  /** Returns a buffer size with some slack, since the pages of a column differ a little. */
  static int capacityFor(long bytes) {
    if (bytes > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A page or a row of " + bytes + " bytes");
    }
    return (int) Math.min(bytes + bytes / 8, Shapes.MAX_BYTES);
  }
}
