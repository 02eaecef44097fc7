package io.sparktensor.internal.parquet;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.block.ColumnBuilder;
import java.io.IOException;

/** Reads a file's numbers as the table's wider ones. It covers the usual pairs, with no boxing. */
final class WidenedNumbers extends ColumnValues {
  /** Up to here, float64 holds every integer. */
  private static final long EXACT = 1L << 53;

  private final FlatValues values;
  private final DType stored;
  private final boolean toDouble;
  private final int unusedBits;

  WidenedNumbers(FlatValues values, DType stored, DType wanted) {
    this.values = values;
    this.stored = stored;
    this.toDouble = wanted == DType.FLOAT64;
    this.unusedBits = Long.SIZE - Byte.SIZE * stored.bytes();
  }

  static boolean covers(DType stored, DType wanted) {
    if (stored == DType.BOOL || stored.isFloating()) {
      return stored == DType.FLOAT32 && wanted == DType.FLOAT64;
    }
    return wanted == DType.FLOAT64 || (!wanted.isFloating() && stored.fitsIn(wanted));
  }

  @Override
  public void next() throws IOException {
    values.next();
    isNull = values.isNull;
  }

  @Override
  protected void addValueTo(ColumnBuilder column) {
    if (stored == DType.FLOAT32) {
      column.addBits(Double.doubleToRawLongBits(Float.intBitsToFloat((int) values.bits)));
      return;
    }
    long top = values.bits << unusedBits;
    long value = stored.isSignedInteger() ? top >> unusedBits : top >>> unusedBits;
    if (toDouble && (value > EXACT || value < (stored.isSignedInteger() ? -EXACT : 0))) {
      throw new TensorException(
          "It has an integer beyond 2^53, which would be rounded in float64, the type that other files give it. Write the files with one schema, or leave it out with select.");
    }
    column.addBits(toDouble ? Double.doubleToRawLongBits((double) value) : value);
  }
}
