package io.sparktensor.internal.parquet;

import io.sparktensor.DType;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.BitSet;
import org.jspecify.annotations.Nullable;

/** Reads one list of numbers per row, as runs of values, into a reused buffer. */
@SuppressWarnings("ByteBufferBackingArray") // Its buffers wrap whole arrays.
final class ListLeaf {
  /** The last row's elements, from the offset given to read. A larger row replaces it. */
  ByteBuffer buffer = TensorView.wrap(new byte[0]);

  final DataPages pages;
  private final NumberDecoder numbers;
  private final int rowLevel;
  private final int emptyLevel;
  private final int valueLevel;

  /** Reads {@code list}, which is {@code column} itself or a field of it. */
  ListLeaf(RowGroupReader group, SchemaNode column, @Nullable SchemaNode list, DType dtype) {
    if (list == null
        || list.kind() != SchemaNode.Kind.LIST
        || list.children().get(0).kind() != SchemaNode.Kind.LEAF) {
      throw CorruptFile.of("a tensor is not stored as one list");
    }
    pages = group.pages(list.children().get(0));
    rowLevel = column.defined();
    emptyLevel = list.defined();
    valueLevel = pages.column.getMaxDefinitionLevel();
    numbers = new NumberDecoder(pages, dtype);
  }

  /** Skips the next row if it is null, and says so. Call this before each {@link #read}. */
  boolean skipNull() throws IOException {
    CorruptFile.check(
        pages.advance() && pages.repetitions.peek() == 0, "a column has too few rows");
    boolean isNull = pages.definitions.peek() < rowLevel;
    if (isNull) {
      skip(1);
    }
    return isNull;
  }

  /**
   * Reads the next row, and returns its length.
   *
   * @param at where in {@link #buffer} its elements start
   * @param most a longer row is only counted, and nothing can be read after it
   * @param nulls takes the positions of null elements, which become 0; without it they are refused
   */
  long read(int at, long most, @Nullable BitSet nulls) throws IOException {
    reserve(at);
    int level = pages.definitions.peek();
    if (level <= emptyLevel) {
      if (level < emptyLevel) {
        throw ForeignTensor.nullElement();
      }
      skip(1);
      return 0;
    }
    long count = 0;
    // In version 1, a row may go on in the next page.
    while (count == 0 || (pages.advance() && pages.repetitions.peek() != 0)) {
      int entries = count == 0 ? 1 : 0;
      pages.repetitions.skip(entries);
      entries += pages.repetitions.skipWhile(1, pages.left - entries);
      pages.left -= entries;
      CorruptFile.check(entries > 0, "a page has an impossible level");
      if (count + entries > most) {
        pages.definitions.skipWhile(valueLevel, entries);
      } else {
        reserve(at + (count + entries) * numbers.width);
        decode(at, (int) count, (int) count + entries, nulls);
      }
      count += entries;
    }
    return count;
  }

  /** Grows the buffer, and keeps its contents. */
  void reserve(long bytes) {
    if (bytes > buffer.capacity()) {
      int capacity =
          ChunkBytes.capacityFor(
              Math.max(bytes, Math.min(2L * buffer.capacity(), Shapes.MAX_BYTES)));
      buffer = TensorView.wrap(Arrays.copyOf(buffer.array(), capacity));
    }
  }

  private void decode(int at, int from, int to, @Nullable BitSet nulls) throws IOException {
    int element = from;
    while (element < to) {
      int start = at + element * numbers.width;
      int run = pages.definitions.skipWhile(valueLevel, to - element);
      if (run > 0) {
        numbers.decode(buffer, start, run);
        element += run;
      } else if (nulls == null) {
        throw ForeignTensor.nullElement();
      } else {
        pages.definitions.next();
        Arrays.fill(buffer.array(), start, start + numbers.width, (byte) 0);
        nulls.set(element++);
      }
    }
  }

  private void skip(int entries) {
    pages.repetitions.skip(entries);
    pages.definitions.skip(entries);
    pages.left -= entries;
  }
}
