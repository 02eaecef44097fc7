package io.sparktensor.spark.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.spark.internal.catalyst.UnsafeCursor;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.resource.ResourceInformation;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.InternalRow;
import org.jspecify.annotations.Nullable;

/** What every loader asks of its DataFrame. */
public final class Frames {
  private Frames() {}

  /** Plans the query anew, so that a {@code cache()} since its last use counts. */
  public static JavaRDD<InternalRow> rows(Dataset<Row> frame) {
    if (frame.isStreaming()) {
      throw new TensorException(
          "A stream cannot be iterated over. Load each micro-batch inside foreachBatch.");
    }
    return UnsafeCursor.rowsOf(frame.select("*"));
  }

  /** Returns the GPU that Spark gave the current task, if any. */
  public static @Nullable String assignedGpu() {
    TaskContext task = TaskContext.get();
    ResourceInformation gpus = task == null ? null : task.resourcesJMap().get("gpu");
    return gpus == null || gpus.addresses().length == 0 ? null : gpus.addresses()[0];
  }
}
