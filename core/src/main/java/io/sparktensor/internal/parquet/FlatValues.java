package io.sparktensor.internal.parquet;

import io.sparktensor.DType;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.block.LinkedFiles;
import io.sparktensor.internal.formats.CorruptFile;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.schema.PrimitiveType;
import org.jspecify.annotations.Nullable;

/**
 * Reads the entries of a leaf column, and ignores their repetition levels. Strings, bytes and cells
 * are not copied out of their page.
 */
final class FlatValues extends ColumnValues {
  private static final String OUTSIDE = "an index lies outside its dictionary";

  private final DataPages pages;
  private final int valueLevel;
  private final @Nullable NumberDecoder numbers;

  /** The width of fixed-length bytes, or 0 if each value has its length before it. */
  private final int width;

  /** Where the length of each of the dictionary's strings lies. */
  private int @Nullable [] entries;

  private LinkedFiles.@Nullable Link link;

  FlatValues(DataPages pages, @Nullable DType dtype) {
    this.pages = pages;
    this.valueLevel = pages.column.getMaxDefinitionLevel();
    this.numbers = dtype == null ? null : new NumberDecoder(pages, dtype);
    PrimitiveType stored = pages.column.getPrimitiveType();
    this.width =
        switch (stored.getPrimitiveTypeName()) {
          case INT96 -> 12;
          case FIXED_LEN_BYTE_ARRAY -> stored.getTypeLength();
          default -> 0;
        };
  }

  @Override
  public void next() throws IOException {
    CorruptFile.check(pages.advance(), "a column has too few rows");
    pages.left--;
    isNull = pages.definitions.next() < valueLevel;
    if (isNull) {
      return;
    }
    if (numbers != null) {
      bits = numbers.next();
    } else {
      nextBytes();
    }
  }

  private void nextBytes() throws IOException {
    if (pages.indices != null && width > 0) {
      int index = pages.indices.next();
      CorruptFile.check(index >= 0 && index < pages.dictionary.limit() / width, OUTSIDE);
      point(pages.dictionary, index * width, width);
    } else if (pages.indices != null) {
      entries = entries == null ? entries(pages.dictionary) : entries;
      int index = pages.indices.next();
      CorruptFile.check(index >= 0 && index < entries.length, OUTSIDE);
      point(
          pages.dictionary,
          entries[index] + Integer.BYTES,
          pages.dictionary.getInt(entries[index]));
    } else if (isPlain()) {
      int size = width > 0 ? width : DataPages.takeInt(pages.values);
      point(pages.values, DataPages.consume(pages.values, size), size);
    } else {
      byte[] value = pages.reader().readBytes().getBytesUnsafe();
      point(ByteBuffer.wrap(value), 0, value.length);
    }
  }

  @Override
  public void skip(long rows) throws IOException {
    super.skip(pages.skipPages(rows));
  }

  @Override
  protected void addValueTo(ColumnBuilder column) {
    if (numbers == null) {
      super.addValueTo(column);
    } else {
      column.addBits(bits);
    }
  }

  @Override
  public void link(Supplier<LinkedFiles.@Nullable Link> file) {
    link = pages.chunk.hasBareValuesOf(LinkedFiles.LEAST_ROW_BYTES) ? file.get() : null;
    if (link != null) {
      pages.chunk.viewIn(link.bytes());
    }
  }

  @Override
  public void addNext(int rows, ColumnBuilder column) throws IOException {
    int left = rows;
    while (left > 0) {
      CorruptFile.check(pages.advance(), "a column has too few rows");
      int run = pages.definitions.skipWhile(valueLevel, Math.min(left, pages.left));
      if (run == 0) {
        super.addNext(1, column);
        left--;
        continue;
      }
      if (numbers != null) {
        column.addValues(run, numbers::decode);
      } else {
        addBytes(run, column);
      }
      pages.left -= run;
      left -= run;
    }
  }

  private void addBytes(int count, ColumnBuilder column) throws IOException {
    int left = count;
    while (left > 0) {
      left -= isPlain() ? addCells(left, column) : 0;
      if (left > 0) {
        nextBytes();
        super.addValueTo(column);
        left--;
      }
    }
  }

  private int addCells(int most, ColumnBuilder column) {
    return link != null && pages.values.isDirect()
        ? column.linkCells(pages.values, most, link, pages.valuesStart)
        : column.addCells(pages.values, most);
  }

  @Override
  public int rowsInMemory() throws IOException {
    return pages.advance() && isPlain() ? pages.left : 1;
  }

  private boolean isPlain() {
    return pages.encoding == Encoding.PLAIN;
  }

  private void point(ByteBuffer page, int start, int size) {
    if (page.hasArray()) {
      bytes = page.array();
      offset = page.arrayOffset() + start;
    } else {
      bytes = new byte[size];
      offset = 0;
      page.get(start, bytes);
    }
    length = size;
  }

  private static int[] entries(ByteBuffer dictionary) {
    IntStream.Builder starts = IntStream.builder();
    while (dictionary.hasRemaining()) {
      starts.add(dictionary.position());
      DataPages.consume(dictionary, DataPages.takeInt(dictionary));
    }
    return starts.build().toArray();
  }
}
