package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.source.values.ValueForm;
import java.util.Arrays;
import java.util.Iterator;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Turns a partition of Spark's rows into columns. */
final class SparkRows implements RowReader {
  private final Iterator<InternalRow> rows;
  private final StructType schema;
  private final ValueForm[] forms;
  private final TaskContext task = TaskContext.get();
  private @Nullable UnsafeProjection projection;

  SparkRows(Iterator<InternalRow> rows, StructType schema) {
    this.rows = rows;
    this.schema = schema;
    this.forms =
        Arrays.stream(schema.fields())
            .map(field -> ValueForm.of(field.dataType()))
            .toArray(ValueForm[]::new);
  }

  @Override
  public boolean read(BlockBuilder block, int count, long bytes, @Nullable Records records) {
    for (int done = 0; done < count && (done == 0 || block.bytes() < bytes); done++) {
      // Not every plan looks for this itself.
      Tasks.checkRunning(task);
      if (!rows.hasNext()) {
        return false;
      }
      UnsafeRow row = unsafe(rows.next());
      write(row, block);
      if (records != null) {
        records.add(
            records.needsBytes() ? row.getBytes() : RecordWriter.NO_BYTES, row.getSizeInBytes());
      }
    }
    return true;
  }

  private void write(UnsafeRow row, BlockBuilder block) {
    int column = 0;
    try {
      for (; column < forms.length; column++) {
        forms[column].write(row, column, block.column(column));
      }
    } catch (TensorException e) {
      throw Failures.inColumn(schema.fieldNames()[column], e);
    }
    block.added(1);
  }

  private UnsafeRow unsafe(InternalRow row) {
    if (row instanceof UnsafeRow unsafe) {
      return unsafe;
    }
    projection = projection == null ? UnsafeProjection.create(schema) : projection;
    return projection.apply(row);
  }
}
