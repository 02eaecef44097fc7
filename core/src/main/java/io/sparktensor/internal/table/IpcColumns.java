package io.sparktensor.internal.table;

import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.IpcArray;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;

/** Copies the arrays of an Arrow batch into a block's columns. */
final class IpcColumns {
  private IpcColumns() {}

  static void addTensors(ForeignTensor type, IpcArray array, long rows, ColumnBuilder to)
      throws IOException {
    for (long row = 0; row < rows; row++) {
      if (array.isNull(row)) {
        to.addNull();
      } else {
        byte[] cell = type.read(array, row);
        to.addBytes(cell, 0, cell.length);
      }
    }
  }

  /** The column has the type that {@link IpcTypes} gives. */
  static void add(IpcArray array, long from, int count, ColumnBuilder to) throws IOException {
    IpcField field = array.field();
    if (field.dtype() != null && !array.hasNulls()) {
      TensorView numbers = array.elements(from, new int[] {count});
      to.addValues(count, (out, at, all) -> numbers.copyTo(out, at));
      return;
    }
    for (long row = from; row < from + count; row++) {
      if (array.isNull(row)) {
        to.addNull();
        continue;
      }
      switch (field.type()) {
        case LIST, LARGE_LIST, FIXED_SIZE_LIST, MAP -> {
          long start = array.start(row);
          add(array.children().get(0), start, array.count(row, start), to.child(0));
          to.endRow();
        }
        case STRUCT -> {
          for (int i = 0; i < array.children().size(); i++) {
            add(array.children().get(i), row, 1, to.child(i));
          }
          to.endRow();
        }
        case BOOL -> to.addBits(Elements.asLong(array.elements(row, new int[0])));
        default -> {
          byte[] value = array.bytes(row);
          to.addBytes(value, 0, value.length);
        }
      }
    }
  }
}
