package io.sparktensor.internal.parquet;

import io.sparktensor.DType;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.ListedTensor;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.apache.parquet.schema.MessageType;
import org.apache.parquet.schema.Type;

/** A column of {@link ListedTensor}s, decoded behind the header of a cell. */
@SuppressWarnings("ByteBufferBackingArray") // Its buffers wrap whole arrays.
final class ListedValues extends ColumnValues {
  private final ListedTensor type;
  private final DType dtype;
  private final DataPages pages;
  private final NumberDecoder numbers;
  private final int rank;
  private final int rowLevel;

  /** For each axis, the definition level of an empty list on it. */
  private final int[] emptyLevels;

  private ByteBuffer cell = TensorView.wrap(new byte[256]);

  ListedValues(RowGroups file, int group, String name, ListedTensor type) throws IOException {
    this.type = type;
    this.dtype = type.spec().dtype().orElseThrow();
    this.pages = file.pages(group, name);
    this.numbers = new NumberDecoder(pages, dtype);
    this.rank = type.declared().length;
    MessageType schema = file.schema();
    String[] path = pages.column.getPath();
    this.emptyLevels =
        IntStream.rangeClosed(1, path.length)
            .mapToObj(depth -> Arrays.copyOf(path, depth))
            .filter(prefix -> schema.getType(prefix).isRepetition(Type.Repetition.REPEATED))
            .mapToInt(prefix -> schema.getMaxDefinitionLevel(prefix) - 1)
            .toArray();
    CorruptFile.check(emptyLevels.length == rank, "an array has not a list for each axis");
    this.rowLevel = emptyLevels[0];
  }

  @Override
  public void next() throws IOException {
    CorruptFile.check(
        pages.advance() && pages.repetitions.peek() == 0, "a column has too few rows");
    isNull = pages.definitions.peek() < rowLevel;
    if (isNull) {
      pages.repetitions.next();
      pages.definitions.next();
      pages.left--;
      return;
    }
    int[] shape = type.declared();
    long[] counts = new long[rank];
    int open = 0;
    length = Cells.headerSize(rank);
    do {
      // An entry adds an item to the list on the axis before its level, and starts those from there
      // on.
      int level = pages.repetitions.next();
      CorruptFile.check(level <= open, "a page has an impossible level");
      close(shape, counts, level, open);
      if (level > 0) {
        counts[level - 1]++;
      }
      open = start(counts, level);
    } while (pages.advance() && pages.repetitions.peek() != 0);
    close(shape, counts, 0, open);
    Cells.writeHeader(dtype, ListedTensor.complete(shape), cell);
    bytes = cell.array();
  }

  private static void close(int[] shape, long[] counts, int from, int to) {
    for (int axis = from; axis < to; axis++) {
      ListedTensor.settle(shape, axis, counts[axis]);
    }
  }

  /**
   * Reads an entry and the rest of its innermost list, and returns on how many axes a list is open.
   */
  private int start(long[] counts, int from) throws IOException {
    int defined = pages.definitions.next();
    pages.left--;
    int valueLevel = pages.column.getMaxDefinitionLevel();
    for (int axis = from; axis < rank; axis++) {
      counts[axis] = defined == emptyLevels[axis] ? 0 : 1;
      if (counts[axis] == 0) {
        return axis + 1;
      }
    }
    int more = pages.repetitions.skipWhile(rank, pages.left);
    if (defined < valueLevel || pages.definitions.skipWhile(valueLevel, more) < more) {
      throw ForeignTensor.nullElement();
    }
    pages.left -= more;
    counts[rank - 1] += more;
    long end = length + (1L + more) * dtype.bytes();
    if (end > cell.capacity()) {
      cell =
          TensorView.wrap(
              Arrays.copyOf(
                  cell.array(),
                  ChunkBytes.roomFor(Math.max(end, Math.min(2 * end, Shapes.MAX_BYTES)))));
    }
    numbers.decode(cell, length, 1 + more);
    length = (int) end;
    return rank;
  }
}
