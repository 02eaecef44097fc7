package io.sparktensor.internal.parquet;

import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.block.LinkedFiles;
import java.io.IOException;
import java.util.Arrays;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Reads one column of one row group, a row at a time. The fields hold the current value, which is
 * valid until the next is read.
 */
public abstract class ColumnValues {
  public boolean isNull;

  /** The bits of a number, padded with zeros. */
  public long bits;

  /** The array that holds any other value, in the form that Spark's rows have. */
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
   * Returns how many of the next rows are in memory already, so that adding them cannot take much
   * more. It is at least 1.
   */
  public int rowsInMemory() throws IOException {
    return 1;
  }

  /**
   * Lets {@link #addNext} leave a column's tensors in their file. Call it before any is read.
   *
   * @param file is asked only if they are stored in a way that allows it
   */
  public void link(Supplier<LinkedFiles.@Nullable Link> file) {}

  /** Adds the next rows to a block's column. */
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
