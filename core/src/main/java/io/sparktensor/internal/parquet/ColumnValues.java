package io.sparktensor.internal.parquet;

import io.sparktensor.DType;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.ListedTensor;
import java.io.IOException;
import java.util.Arrays;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;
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

  /** Returns a value that is no number in an array of its own. */
  public final byte @Nullable [] copy() {
    return isNull ? null : Arrays.copyOfRange(bytes, offset, offset + length);
  }

  /** Opens a column in a row group. */
  public interface Opener {
    ColumnValues open(int group) throws IOException;
  }

  /** Reads numbers, or with no dtype, strings, bytes or cells. */
  public static Opener flat(RowGroups file, String name, @Nullable DType dtype) {
    return group -> {
      DataPages pages = file.pages(group, name);
      CorruptFile.check(
          pages.column.getMaxRepetitionLevel() == 0
              && (dtype != null
                  || pages.column.getPrimitiveType().getPrimitiveTypeName()
                      == PrimitiveTypeName.BINARY),
          RowGroups.MISMATCH);
      return new FlatValues(pages, dtype);
    };
  }

  /** Reads lists of numbers as the bytes of Spark's {@code UnsafeArrayData}. */
  public static Opener arrays(RowGroups file, String name, DType dtype) {
    return group ->
        new ArrayValues(new ListLeaf(file.schema(), file.pages(group, name), dtype), dtype.bytes());
  }

  public static Opener listed(RowGroups file, String name, ListedTensor type) {
    return group -> new ListedValues(file, group, name, type);
  }

  /** Reads Arrow's or Ray's tensors as cells. */
  public static Opener foreign(RowGroups file, String name, ForeignTensor type) {
    return group -> new ForeignValues(file, group, name, type);
  }
}
