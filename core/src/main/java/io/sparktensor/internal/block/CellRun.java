package io.sparktensor.internal.block;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * A fast check for cells of one dtype and shape that lie end to end, each after its length, as in a
 * Parquet page.
 */
final class CellRun {
  private final int[] header;
  private final int headerBytes;

  /** The word of the header that varies, or -1. */
  private final int free;

  /** The bytes of a row, or of one step on its free axis. */
  private final long unit;

  private CellRun(DType dtype, int[] shape) {
    headerBytes = Cells.headerSize(shape.length);
    ByteBuffer words = TensorView.wrap(new byte[headerBytes]);
    Cells.writeHeader(dtype, shape, words);
    header = new int[shape.length + 1];
    words.asIntBuffer().get(header);
    free =
        IntStream.range(1, header.length)
            .filter(i -> header[i] == TensorSpec.ANY)
            .findFirst()
            .orElse(-1);
    unit = Math.abs(Arrays.stream(shape).asLongStream().reduce(dtype.bytes(), (a, b) -> a * b));
  }

  /** Returns null for a layout that stores a shape for each row. */
  static @Nullable CellRun of(ColumnLayout layout) {
    return layout.isTensor() && layout.hasData() && layout.dtype != null && layout.shape != null
        ? new CellRun(layout.dtype, layout.shape)
        : null;
  }

  int headerBytes() {
    return headerBytes;
  }

  /**
   * Returns the bytes of the elements of the cell whose length is at an index, or -1 if it is no
   * such cell.
   */
  int elementBytes(ByteBuffer cells, int at) {
    if (cells.limit() - at < Integer.BYTES + headerBytes) {
      return -1;
    }
    int differences = 0;
    long bytes = unit;
    for (int i = 0; i < header.length; i++) {
      int word = cells.getInt(at + (i + 1) * Integer.BYTES);
      if (i == free) {
        bytes *= word;
      } else {
        differences |= word ^ header[i];
      }
    }
    boolean whole =
        bytes >= 0
            && bytes + headerBytes == cells.getInt(at)
            && bytes <= cells.limit() - at - Integer.BYTES - headerBytes;
    return differences == 0 && whole ? (int) bytes : -1;
  }
}
