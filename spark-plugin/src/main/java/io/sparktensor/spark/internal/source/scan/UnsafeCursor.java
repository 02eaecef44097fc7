package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.spark.internal.compat.Tasks;
import java.nio.ByteBuffer;
import java.util.Iterator;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.Platform;
import org.jspecify.annotations.Nullable;

/** A partition's rows as the records that {@link UnsafeLayout} reads, with nothing decoded. */
public final class UnsafeCursor implements RecordCursor {
  private final Iterator<InternalRow> rows;
  private final StructType schema;
  private final TaskContext task = TaskContext.get();
  private @Nullable UnsafeProjection projection;
  private UnsafeRow current = new UnsafeRow(0);

  public UnsafeCursor(Iterator<InternalRow> rows, StructType schema) {
    this.rows = rows;
    this.schema = schema;
  }

  @Override
  public int advance() {
    // Not every plan looks for this itself.
    Tasks.checkRunning(task);
    if (!rows.hasNext()) {
      return -1;
    }
    InternalRow row = rows.next();
    if (row instanceof UnsafeRow unsafe) {
      current = unsafe;
    } else {
      projection = projection == null ? UnsafeProjection.create(schema) : projection;
      current = projection.apply(row);
    }
    return current.getSizeInBytes();
  }

  @Override
  public void copyTo(ByteBuffer target, int at) {
    if (current.getBaseObject() instanceof byte[] bytes) {
      target.put(
          at,
          bytes,
          (int) (current.getBaseOffset() - Platform.BYTE_ARRAY_OFFSET),
          current.getSizeInBytes());
    } else {
      target.put(at, current.getBytes());
    }
  }
}
