package io.sparktensor.internal.column;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The columns of one batch, and the memory that they are gathered into. The public {@code Batch}
 * wraps one.
 */
public record BatchColumns(List<Column> columns, BatchArena arena) {
  public static BatchColumns onHeap(List<Column> columns) {
    return new BatchColumns(columns, BatchArena.HEAP);
  }

  public int rows() {
    return columns.isEmpty() ? 0 : columns.get(0).rows();
  }

  public List<String> names() {
    return columns.stream().map(Column::name).toList();
  }

  public Column column(String name) {
    for (Column column : columns) {
      if (column.name().equals(name)) {
        return column;
      }
    }
    throw Checks.noColumn(name, names());
  }

  public BatchColumns take(int[] rows) {
    return new BatchColumns(columns.stream().map(column -> column.take(rows)).toList(), arena);
  }

  /** Replaces the column of that name, or adds it. */
  public BatchColumns with(Column column) {
    List<Column> changed = new ArrayList<>(columns);
    int index = names().indexOf(column.name());
    if (index < 0) {
      changed.add(column);
    } else {
      changed.set(index, column);
    }
    for (Column other : changed) {
      if (other.rows() != column.rows()) {
        throw new TensorException(
            "Column \"%s\" has %d rows, and column \"%s\" has %d. To change the number of rows, use take or filter on the batch, or start again from select() with no names."
                .formatted(column.name(), column.rows(), other.name(), other.rows()));
      }
    }
    return new BatchColumns(changed, arena);
  }

  /** Adds or replaces a column with a tensor's rows. With one axis, they are plain numbers. */
  public BatchColumns with(String name, TensorView stacked, boolean @Nullable [] present) {
    return with(Column.ofStacked(name, stacked, present, stacked.rank() == 1));
  }
}
