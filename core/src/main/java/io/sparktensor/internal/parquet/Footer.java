package io.sparktensor.internal.parquet;

import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileBytes;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.BitSet;
import java.util.List;
import java.util.stream.IntStream;
import java.util.zip.CRC32;

/**
 * The parts of a Parquet file's footer that decoding needs.
 *
 * @param groups all row groups, including any with no rows
 * @param checksum differs between files, and is the same for copies of one
 */
public record Footer(FileSchema schema, List<Group> groups, long checksum) {
  private static final int SAMPLE_BYTES = 16 << 10;

  /** The footer's length, and the magic. */
  private static final int TRAILER = 8;

  /** One request usually brings the footer and the sample before it. */
  private static final int FIRST_READ = 64 << 10;

  /**
   * One row group, with its chunks in the order of the schema's leaves.
   *
   * @param compact which of them are text or bytes in a compact encoding
   */
  public record Group(int rows, List<ColumnChunk> chunks, BitSet compact) {
    public static int checkedRows(long rows) {
      CorruptFile.check(
          rows >= 0 && rows <= Integer.MAX_VALUE, "a row group claims " + rows + " rows");
      return (int) rows;
    }

    long bytes(FileSchema schema, String column) {
      FileSchema.LeafRange range = schema.find(column);
      return range == null ? 0 : bytes(schema, range.from(), range.to());
    }

    long bytes(FileSchema schema, int fromLeaf, int toLeaf) {
      long bytes = 0;
      for (int i = fromLeaf; i < toLeaf; i++) {
        long fixed = chunks.get(i).entries() * schema.widths[i];
        bytes += fixed > 0 ? fixed : chunks.get(i).uncompressedBytes();
      }
      return bytes;
    }
  }

  /**
   * Reads a file's footer. The checksum covers the footer and the last values, as Python's does.
   *
   * @param withHead whether it also covers the first values, which cost another request
   */
  @SuppressWarnings("ByteBufferBackingArray") // It wraps a whole array.
  public static Footer read(FileBytes file, FileSchema.Shared schemas, boolean withHead)
      throws IOException {
    ByteBuffer tail = last(file, FIRST_READ);
    int end = tail.limit() - TRAILER;
    String magic = end < 0 ? "" : new String(tail.array(), end + 4, 4, StandardCharsets.US_ASCII);
    if (magic.equals("PARE")) {
      throw ColumnChunk.encrypted();
    }
    CorruptFile.check(magic.equals("PAR1"), "it does not end as a Parquet file does");
    int length = tail.getInt(end);
    file.require(file.size() - TRAILER - length, length);
    int sampled = (int) Math.min(file.size(), (long) length + SAMPLE_BYTES);
    tail = sampled > tail.limit() ? last(file, sampled) : tail;
    CRC32 checksum = new CRC32();
    if (withHead) {
      int head = (int) Math.min(file.size(), SAMPLE_BYTES);
      checksum.update(tail.limit() == file.size() ? tail.slice(0, head) : file.header(0, head));
    }
    checksum.update(tail.slice(tail.limit() - sampled, sampled));
    return new FooterParser(tail.array(), tail.limit() - TRAILER - length, length, file.size())
        .parse(schemas, checksum.getValue());
  }

  private static ByteBuffer last(FileBytes file, int bytes) throws IOException {
    return file.header(Math.max(0, file.size() - bytes), Math.min(file.size(), bytes));
  }

  public boolean isEmpty() {
    for (Group group : groups) {
      if (group.rows() > 0) {
        return false;
      }
    }
    return true;
  }

  /** Returns a row group's size as a shuffle window counts it. Resume states depend on it. */
  public long bytes(int group) {
    return groups.get(group).bytes(schema, 0, schema.leaves.size());
  }

  /** Returns a column's share of {@link #bytes(int)}, or 0 if the file lacks the column. */
  public long bytes(int group, String column) {
    return groups.get(group).bytes(schema, column);
  }

  /** Returns whether a column may take far more than that once it is decoded. */
  public boolean isCompact(int group, String column) {
    FileSchema.LeafRange range = schema.find(column);
    return range != null
        && IntStream.range(range.from(), range.to()).anyMatch(groups.get(group).compact()::get);
  }
}
