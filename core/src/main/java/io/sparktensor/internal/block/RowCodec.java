package io.sparktensor.internal.block;

import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Describes a block's columns, and reads their values: by Spark's types, or by Arrow's alone. */
public interface RowCodec {
  List<ColumnType> columns();

  /** Returns the layout of a column that is no tensor. */
  ColumnLayout layout(int column);

  /** Returns a value that is no tensor and not null, and that shares nothing with the block. */
  @Nullable Object value(int column, BlockColumn values, int row);

  /** Implements {@link Chunk#listed} for blocks. */
  default Object listed(Object value) {
    return value;
  }

  /** Implements {@link Chunk#locate} for a list that is nested, or has a null inside. */
  void locateList(
      int column, BlockColumn values, int row, RowPointer pointer, @Nullable TensorView fill);

  /** Returns a hash of the columns' names and types. */
  long fingerprint();
}
