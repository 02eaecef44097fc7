package io.sparktensor.spark.internal.ml;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.load.RowFailures;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** Says which row of a DataFrame has failed. */
public final class RowNames {
  /** The column in which the file readers give each row's path. */
  static final String PATH = "path";

  private RowNames() {}

  /** Names the row by its key or path, or else by its first column of integers or strings. */
  public static TensorException named(TensorException refusal, Batch batch, @Nullable String key) {
    BadRows bad = BadRows.in(refusal);
    if (bad == null) {
      return refusal;
    }
    int row = bad.rows().first();
    List<String> names = new ArrayList<>(batch.columnNames());
    names.sort(Comparator.comparing(name -> !name.equals(key == null ? PATH : key)));
    String name = "in partition " + TaskContext.getPartitionId();
    for (String each : names) {
      Column column = Internals.columns(batch).column(each);
      Object value = column.type().isTensor() ? null : column.listed(row);
      if ((each.equals(key) && value != null)
          || value instanceof String
          || value instanceof Long
          || value instanceof Integer) {
        name += ", with %s %s".formatted(each, RowFailures.shown(value));
        break;
      }
    }
    return new TensorException(
        "%s The row is %s.".formatted(bad.failure(row).getMessage(), name), bad.failure(row));
  }
}
