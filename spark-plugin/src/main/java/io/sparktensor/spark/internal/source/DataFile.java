package io.sparktensor.spark.internal.source;

import io.sparktensor.internal.formats.FileRange;
import java.io.IOException;
import java.util.List;
import org.apache.spark.sql.types.StructField;
import org.jspecify.annotations.Nullable;

/**
 * One open file of the data source, as Spark's fields and rows. {@link DataFiles#open} picks the
 * implementation.
 */
interface DataFile extends AutoCloseable {
  long size();

  List<String> names();

  /** Returns a column as this file has it, or refuses one that cannot be read. */
  StructField field(String name) throws IOException;

  /** Returns whether a column needs no check of {@code wanted} against its {@link #field}. */
  default boolean acceptsAsIs(StructField wanted) {
    return false;
  }

  /** Refuses columns that do not make one table. */
  default void checkTogether(List<String> names) throws IOException {}

  /**
   * Reads some columns of a split.
   *
   * @param table all the columns of the table, which decide its rows whichever are read
   */
  Cursor read(List<String> table, List<StructField> wanted, FileRange split) throws IOException;

  interface Cursor {
    /** Fills in the next row's Catalyst values, or returns false at the end. */
    boolean next(@Nullable Object[] row) throws IOException;
  }

  @Override
  void close();
}
