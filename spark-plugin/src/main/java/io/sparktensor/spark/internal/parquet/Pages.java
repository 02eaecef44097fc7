package io.sparktensor.spark.internal.parquet;

import io.sparktensor.TensorException;
import io.sparktensor.internal.files.Damage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.apache.parquet.bytes.ByteBufferInputStream;
import org.apache.parquet.bytes.BytesInput;
import org.apache.parquet.bytes.BytesUtils;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.column.ValuesType;
import org.apache.parquet.column.page.DataPage;
import org.apache.parquet.column.page.DataPageV1;
import org.apache.parquet.column.page.DataPageV2;
import org.apache.parquet.column.page.DictionaryPage;
import org.apache.parquet.column.page.PageReader;
import org.apache.parquet.column.values.ValuesReader;
import org.jspecify.annotations.Nullable;

/** Walks the data pages, of either version, of one column in one row group. */
final class Pages {
  private static final ByteBuffer NONE = ByteBuffer.allocate(0);

  final ColumnDescriptor column;

  /** The dictionary's values, in the plain encoding. */
  final ByteBuffer dictionary;

  Runs repetitions = new Runs(NONE, 0);
  Runs definitions = repetitions;

  /** The entries of this page that have not been passed. */
  int left;

  Encoding encoding = Encoding.PLAIN;
  ByteBuffer values = NONE;

  /** The size of {@link #values} before any was read. */
  int valueBytes;

  /** Set for a page that uses the dictionary. */
  @Nullable Runs indices;

  private final PageReader pages;
  private @Nullable ValuesReader reader;
  private int entries;

  Pages(ColumnDescriptor column, PageReader pages) throws IOException {
    this.column = column;
    this.pages = pages;
    DictionaryPage page = pages.readDictionaryPage();
    this.dictionary = page == null ? NONE : buffer(page.getBytes());
  }

  /** Moves on if this page is used up, and returns whether there is another entry. */
  boolean advance() throws IOException {
    while (left == 0) {
      DataPage page = pages.readPage();
      if (page == null) {
        return false;
      }
      if (page instanceof DataPageV1 first) {
        values = buffer(first.getBytes());
        repetitions = prefixedLevels(first.getRlEncoding(), column.getMaxRepetitionLevel());
        definitions = prefixedLevels(first.getDlEncoding(), column.getMaxDefinitionLevel());
        encoding = first.getValueEncoding();
      } else {
        DataPageV2 second = (DataPageV2) page;
        repetitions = levels(buffer(second.getRepetitionLevels()), column.getMaxRepetitionLevel());
        definitions = levels(buffer(second.getDefinitionLevels()), column.getMaxDefinitionLevel());
        values = buffer(second.getData());
        encoding = second.getDataEncoding();
      }
      valueBytes = values.remaining();
      indices = null;
      if (encoding.usesDictionary() && values.hasRemaining()) {
        int bits = values.get();
        indices = new Runs(values, bits);
      }
      reader = null;
      entries = page.getValueCount();
      Damage.check(entries >= 0, "a page has a negative length");
      left = entries;
    }
    return true;
  }

  /** Returns Parquet's own decoder of this page, for the encodings that are rare in tensors. */
  ValuesReader reader() throws IOException {
    if (reader == null) {
      reader = encoding.getValuesReader(column, ValuesType.VALUES);
      reader.initFromPage(entries, ByteBufferInputStream.wrap(values));
    }
    return reader;
  }

  /** Returns the next bytes of a buffer, and passes them. */
  static ByteBuffer take(ByteBuffer from, long bytes) {
    Damage.check(bytes >= 0 && bytes <= from.remaining(), "a page ends before its values do");
    ByteBuffer part = from.slice(from.position(), (int) bytes).order(ByteOrder.LITTLE_ENDIAN);
    from.position(from.position() + (int) bytes);
    return part;
  }

  static ByteBuffer takePrefixed(ByteBuffer from) {
    return take(from, take(from, Integer.BYTES).getInt());
  }

  private Runs prefixedLevels(Encoding levels, int highest) {
    if (highest > 0 && levels != Encoding.RLE) {
      throw new TensorException(
          "Its levels have the obsolete encoding " + levels + ". Write it again with PyArrow.");
    }
    return levels(highest == 0 ? NONE : takePrefixed(values), highest);
  }

  private static Runs levels(ByteBuffer bytes, int highest) {
    return new Runs(bytes, BytesUtils.getWidthFromMaxInt(highest));
  }

  @SuppressWarnings("deprecation") // Its successor is not in Spark 3.5's Parquet.
  private static ByteBuffer buffer(BytesInput bytes) throws IOException {
    return bytes.toByteBuffer().slice().order(ByteOrder.LITTLE_ENDIAN);
  }
}
