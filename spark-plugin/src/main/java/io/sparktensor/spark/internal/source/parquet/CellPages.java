package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Shim;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.parquet.bytes.BytesInput;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.column.ParquetProperties;
import org.apache.parquet.column.page.PageWriter;
import org.apache.parquet.column.statistics.Statistics;
import org.apache.parquet.column.values.ValuesWriter;
import org.apache.parquet.io.api.Binary;

/** Copies the tensors of one column chunk into plain pages, each as a cell after its length. */
final class CellPages {
  /** Beyond these bytes, a second copy costs more than a call for each cell. */
  private static final int SMALL_CELL = 512;

  /** Most cells differ within these bytes, where comparing words beats a call. */
  private static final int LEADING_BYTES = 24;

  private final ColumnDescriptor column;
  private final ParquetProperties settings;
  private final PageWriter pages;
  private final ValuesWriter repetitions;
  private final ValuesWriter definitions;
  private final boolean hasStatistics;
  private final RowPointer pointer = new RowPointer();
  private byte[] bytes = {};
  private ByteBuffer page = TensorView.wrap(bytes);
  private int size;
  private int rows;
  private int nulls;

  CellPages(ColumnDescriptor column, ParquetProperties settings, PageWriter pages) {
    this.column = column;
    this.settings = settings;
    this.pages = pages;
    this.repetitions = settings.newRepetitionLevelWriter(column);
    this.definitions = settings.newDefinitionLevelWriter(column);
    this.hasStatistics = Shim.hasStatistics(settings, column);
  }

  void add(BlockColumn tensors, int from, int to) throws IOException {
    int[] shape = tensors.shape();
    boolean alike =
        !tensors.hasNulls()
            && tensors.dtype() != null
            && shape != null
            && Arrays.stream(shape).allMatch(length -> length > 0);
    int row = from;
    while (row < to) {
      int count = 1;
      int level = 0;
      if (tensors.isNull(row)) {
        nulls++;
      } else {
        level = column.getMaxDefinitionLevel();
        tensors.locate(row, pointer);
        addCell();
        if (alike) {
          count += addFollowing(Math.min(to - row, settings.getPageRowCountLimit() - rows) - 1);
        }
      }
      for (int i = 0; i < count; i++) {
        definitions.writeInteger(level);
      }
      row += count;
      rows += count;
      if (rows == settings.getPageRowCountLimit()) {
        flush();
      }
    }
  }

  /**
   * Adds the rows that follow the pointer's, which share its header, and returns how many had room.
   * Their elements come in one copy, to the end of their room, and each then moves to its place.
   */
  private int addFollowing(int most) {
    int elements = pointer.size * pointer.dtype.bytes();
    int prefix = Integer.BYTES + Cells.headerSize(pointer.rank);
    int width = prefix + elements;
    if (elements > SMALL_CELL) {
      return 0;
    }
    int room = Math.min(bytes.length, settings.getPageSizeThreshold()) - size;
    int count = Math.max(0, Math.min(most, room / width));
    int first = size - width;
    int source = size + count * prefix;
    pointer.buffer.get(pointer.offset + elements, bytes, source, count * elements);
    for (int i = 0; i < count; i++) {
      System.arraycopy(bytes, first, bytes, size, prefix);
      System.arraycopy(bytes, source + i * elements, bytes, size + prefix, elements);
      size += width;
    }
    return count;
  }

  private void addCell() throws IOException {
    int header = Cells.headerSize(pointer.rank);
    int elements = pointer.size * pointer.dtype.bytes();
    if (elements > bytes.length - size - header - Integer.BYTES) {
      makeRoom(header, elements);
    }
    page.putInt(size, header + elements);
    size += Integer.BYTES;
    Cells.writeHeader(pointer, page, size);
    pointer.buffer.get(pointer.offset, bytes, size + header, elements);
    size += header + elements;
  }

  /** The array grows to the size of a page, and beyond that only for a cell that is alone in it. */
  private void makeRoom(int header, int elements) throws IOException {
    HeapGuard.checkCarries("A cell", elements);
    int needed = Integer.BYTES + header + elements;
    int most = settings.getPageSizeThreshold();
    if (needed > most - size) {
      flush();
    }
    if (needed > bytes.length - size) {
      bytes = Arrays.copyOf(bytes, Math.max(size + needed, (int) Math.min(most, 4L * size)));
      page = TensorView.wrap(bytes);
    }
  }

  long bufferedBytes() {
    return pages.getMemSize() + size;
  }

  /** Ends the page, unless it is empty. */
  void flush() throws IOException {
    if (rows == 0) {
      return;
    }
    pages.writePage(
        BytesInput.concat(definitions.getBytes(), BytesInput.from(bytes, 0, size)),
        rows,
        rows,
        statistics(),
        repetitions.getEncoding(),
        definitions.getEncoding(),
        Encoding.PLAIN);
    definitions.reset();
    size = 0;
    rows = 0;
    nulls = 0;
  }

  private Statistics<?> statistics() {
    if (!hasStatistics) {
      return Statistics.getBuilderForReading(column.getPrimitiveType()).build();
    }
    Statistics<?> statistics = Statistics.createStats(column.getPrimitiveType());
    statistics.incrementNumNulls(nulls);
    if (size > 0) {
      int least = 0;
      int greatest = 0;
      for (int at = end(0); at < size; at = end(at)) {
        if (compare(at, least) < 0) {
          least = at;
        } else if (compare(at, greatest) > 0) {
          greatest = at;
        }
      }
      statistics.updateStats(cell(least));
      statistics.updateStats(cell(greatest));
    }
    return statistics;
  }

  // These take the index of a cell's length.

  private int end(int at) {
    return at + Integer.BYTES + page.getInt(at);
  }

  private int compare(int left, int right) {
    int leading = Math.min(LEADING_BYTES, Math.min(page.getInt(left), page.getInt(right)));
    for (int at = Integer.BYTES; at + Integer.BYTES <= leading; at += Long.BYTES) {
      long one = page.getLong(left + at);
      long other = page.getLong(right + at);
      if (one != other) {
        return Long.compareUnsigned(Long.reverseBytes(one), Long.reverseBytes(other));
      }
    }
    return Arrays.compareUnsigned(
        bytes, left + Integer.BYTES, end(left), bytes, right + Integer.BYTES, end(right));
  }

  private Binary cell(int at) {
    return Binary.fromReusedByteArray(bytes, at + Integer.BYTES, page.getInt(at));
  }
}
