package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.ArrowColumns;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.ColumnBuilder;
import java.io.IOException;
import java.util.List;

/**
 * Builds one block of a table on the heap, a column at a time. Each table format calls it from
 * {@link StoredTable#decode}.
 */
final class BlockDecoder {
  private BlockDecoder() {}

  /**
   * Adds all rows of a column, in the type of {@link TableColumn#field}, or as cells for Arrow's
   * and Ray's tensors.
   */
  interface Filler {
    void fill(TableColumn column, ColumnBuilder to) throws IOException;
  }

  static Block block(List<TableColumn> columns, int rows, Filler filler) throws IOException {
    BlockBuilder block = builder(columns);
    block.added(rows);
    for (int i = 0; i < columns.size(); i++) {
      TableColumn column = columns.get(i);
      block.column(i).expect(column.fixedRowBytes() * rows);
      try {
        if (column.storage() == TableColumn.Storage.LISTS) {
          BlockBuilder lists = builder(List.of(TableColumn.of(column.field())));
          lists.added(rows);
          filler.fill(column, lists.column(0));
          new ListTensors(column.field(), column.type().spec())
              .add(lists.finish().column(0), rows, block.column(i));
        } else {
          filler.fill(column, block.column(i));
        }
      } catch (TensorException e) {
        throw Failures.inColumn(column.name(), e);
      }
    }
    return block.finish();
  }

  static BlockBuilder builder(List<TableColumn> columns) {
    ArrowColumns codec =
        new ArrowColumns(
            columns.stream().map(TableColumn::type).toList(),
            columns.stream().map(TableColumn::field).toList());
    return new BlockBuilder(new BlockSchema(codec, List.of()), null);
  }
}
