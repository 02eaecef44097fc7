package io.sparktensor.spark.internal.source;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.formats.StagedColumn;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.schema.Schemas;
import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;

/** Writes npy or safetensors. */
final class ArraySink implements Sink {
  private final ReadErrors.Work<OutputStream> create;
  private final Format format;
  private final List<StagedColumn> columns = new ArrayList<>();

  ArraySink(ReadErrors.Work<OutputStream> create, StructType schema, Format format)
      throws IOException {
    this.create = create;
    this.format = format;
    TaskContext.get()
        .addTaskCompletionListener((TaskCompletionListener) task -> Failures.closeAll(columns));
    for (ColumnType column : Schemas.columns(schema)) {
      columns.add(new StagedColumn(column.name(), column.spec(), Cluster.newLocalFile()));
    }
  }

  @Override
  public void write(@Nullable Object[] row) throws IOException {
    for (int i = 0; i < row.length; i++) {
      Object value = requireNonNull(row[i]);
      columns
          .get(i)
          .add(value instanceof TensorView tensor ? tensor : requireNonNull(Elements.unbox(value)));
    }
  }

  @Override
  public void close() throws IOException {
    try (OutputStream out = create.run()) {
      if (format == Format.NPY) {
        columns.get(0).writeNpy(out);
      } else {
        StagedColumn.writeSafetensors(columns, out);
      }
    } finally {
      Failures.closeAll(columns);
      columns.clear();
    }
  }
}
