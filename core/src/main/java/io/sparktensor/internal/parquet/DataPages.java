package io.sparktensor.internal.parquet;

import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.apache.parquet.bytes.ByteBufferInputStream;
import org.apache.parquet.bytes.BytesUtils;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.column.ValuesType;
import org.apache.parquet.column.values.ValuesReader;
import org.apache.parquet.format.DataPageHeader;
import org.apache.parquet.format.DataPageHeaderV2;
import org.apache.parquet.format.PageHeader;
import org.jspecify.annotations.Nullable;

/** Iterates over the data pages, of either version, of one column in one row group. */
final class DataPages {
  private static final ByteBuffer NONE = ByteBuffer.allocate(0);

  final ColumnDescriptor column;

  /** The number of values and nulls in all its pages. */
  final long totalEntries;

  /** The dictionary's values, in the plain encoding. It is there once a page has been read. */
  ByteBuffer dictionary = NONE;

  RleDecoder repetitions = new RleDecoder(NONE, 0);
  RleDecoder definitions = repetitions;

  /** The number of entries in this page that are still unread. */
  int left;

  Encoding encoding = Encoding.PLAIN;
  ByteBuffer values = NONE;

  /** The size of {@link #values} before any was read. */
  int valueBytes;

  /** Where {@link #values} starts in the file, if the page is not compressed. */
  long valuesStart;

  /** Set for a page that uses the dictionary. */
  @Nullable RleDecoder indices;

  final ChunkBytes chunk;
  private @Nullable ValuesReader reader;
  private int entries;
  private long unread;

  DataPages(ColumnDescriptor column, PageInput input, ColumnChunk stored) {
    this.column = column;
    this.chunk = new ChunkBytes(input, stored);
    this.totalEntries = stored.entries();
    this.unread = totalEntries;
  }

  /** Moves on if this page is used up, and returns whether there is another entry. */
  boolean advance() throws IOException {
    while (left == 0 && unread > 0) {
      nextPage(0);
    }
    return left > 0;
  }

  /** Skips up to {@code count} entries by whole pages, and returns how many are left to skip. */
  long skipPages(long count) throws IOException {
    long rest = count;
    while (rest > 0 && rest >= left && unread > 0) {
      rest -= left;
      left = 0;
      rest -= nextPage(rest);
    }
    return rest;
  }

  /**
   * Opens the next page and returns 0. A page of at most {@code unwanted} entries is skipped
   * instead, and their number returned.
   */
  private int nextPage(long unwanted) throws IOException {
    PageHeader header = chunk.header();
    if (header.isSetDictionary_page_header()) {
      ByteBuffer page = chunk.decompress(chunk.read(header), header.getUncompressed_page_size());
      dictionary = TensorView.wrap(new byte[page.remaining()]).put(page).flip();
      return 0;
    }
    entries =
        header.isSetData_page_header()
            ? header.getData_page_header().getNum_values()
            : header.isSetData_page_header_v2()
                ? header.getData_page_header_v2().getNum_values()
                : 0;
    CorruptFile.check(entries >= 0 && entries <= unread, "a page has more values than its column");
    unread -= entries;
    if (entries <= unwanted) {
      chunk.skip(header);
      return entries;
    }
    ByteBuffer stored = chunk.read(header);
    if (header.isSetData_page_header()) {
      DataPageHeader first = header.getData_page_header();
      values = chunk.decompress(stored, header.getUncompressed_page_size());
      repetitions =
          prefixedLevels(
              first.getRepetition_level_encoding().name(), column.getMaxRepetitionLevel());
      definitions =
          prefixedLevels(
              first.getDefinition_level_encoding().name(), column.getMaxDefinitionLevel());
      encoding = Encoding.valueOf(first.getEncoding().name());
    } else {
      DataPageHeaderV2 second = header.getData_page_header_v2();
      repetitions =
          levels(
              take(stored, second.getRepetition_levels_byte_length()),
              column.getMaxRepetitionLevel());
      definitions =
          levels(
              take(stored, second.getDefinition_levels_byte_length()),
              column.getMaxDefinitionLevel());
      values =
          second.isIs_compressed()
              ? chunk.decompress(stored, header.getUncompressed_page_size() - stored.position())
              : take(stored, stored.remaining());
      encoding = Encoding.valueOf(second.getEncoding().name());
    }
    valueBytes = values.remaining();
    valuesStart = chunk.unreadStart() - stored.remaining() - values.capacity();
    indices = null;
    if (encoding.usesDictionary() && values.hasRemaining()) {
      int bits = values.get();
      indices = new RleDecoder(values, bits);
    }
    reader = null;
    left = entries;
    return 0;
  }

  /** Returns Parquet's own decoder of this page, for the encodings that are rare in tensors. */
  ValuesReader reader() throws IOException {
    if (reader == null) {
      reader = encoding.getValuesReader(column, ValuesType.VALUES);
      reader.initFromPage(entries, ByteBufferInputStream.wrap(values));
    }
    return reader;
  }

  /** Moves a buffer's position past some bytes, and returns where they start. */
  static int consume(ByteBuffer from, long bytes) {
    CorruptFile.check(bytes >= 0 && bytes <= from.remaining(), "a page ends before its values do");
    int start = from.position();
    from.position(start + (int) bytes);
    return start;
  }

  /** Returns the next bytes of a buffer, and moves its position past them. */
  static ByteBuffer take(ByteBuffer from, long bytes) {
    return from.slice(consume(from, bytes), (int) bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  static int takeInt(ByteBuffer from) {
    return from.getInt(consume(from, Integer.BYTES));
  }

  private RleDecoder prefixedLevels(String levels, int highest) {
    if (highest > 0 && !levels.equals("RLE")) {
      throw new TensorException(
          "Its levels have the obsolete encoding " + levels + ". Write it again with PyArrow.");
    }
    return levels(highest == 0 ? NONE : take(values, takeInt(values)), highest);
  }

  private static RleDecoder levels(ByteBuffer bytes, int highest) {
    return new RleDecoder(bytes, BytesUtils.getWidthFromMaxInt(highest));
  }
}
