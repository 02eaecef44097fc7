package io.sparktensor.internal.parquet;

import io.sparktensor.internal.block.ColumnBuilder;
import java.io.IOException;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** One column of one row group, a row at a time. Each value lasts until the next is read. */
public abstract class ColumnValues {
  public boolean isNull;

  /** A number's bits, with zeros above them. */
  public long bits;

  /** Any other value lies here, as Spark's rows hold it. */
  public byte[] bytes = {};

  public int offset;
  public int length;

  public abstract void next() throws IOException;

  public void skip(long rows) throws IOException {
    for (long row = 0; row < rows; row++) {
      next();
    }
  }

  /** Appends the current value to a block's column. */
  public final void addTo(ColumnBuilder column) {
    if (isNull) {
      column.addNull();
    } else {
      addValueTo(column);
    }
  }

  protected void addValueTo(ColumnBuilder column) {
    column.addBytes(bytes, offset, length);
  }

  /**
   * Returns how many of the next rows lie in memory already, and so cannot be far too large; at
   * least 1.
   */
  public int rowsAtHand() throws IOException {
    return 1;
  }

  /** Reads so many rows into a block's column. */
  public void addNext(int rows, ColumnBuilder column) throws IOException {
    for (int row = 0; row < rows; row++) {
      next();
      addTo(column);
    }
  }

  /** Reads the next value, which must be no number, into an array of its own. */
  public byte @Nullable [] nextCopy() throws IOException {
    next();
    return isNull ? null : Arrays.copyOfRange(bytes, offset, offset + length);
  }

  /** Opens a column in a row group. */
  public interface Opener {
    ColumnValues open(int group) throws IOException;
  }
}
