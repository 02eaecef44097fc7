package io.sparktensor.spark.internal.load;

import org.apache.spark.TaskContext;
import org.apache.spark.resource.ResourceInformation;
import org.jspecify.annotations.Nullable;

/** The GPU that Spark gave a task. */
public final class Frames {
  private Frames() {}

  /** Returns the GPU that Spark gave the current task, if any. */
  public static @Nullable String assignedGpu() {
    TaskContext task = TaskContext.get();
    ResourceInformation gpus = task == null ? null : task.resourcesJMap().get("gpu");
    return gpus == null || gpus.addresses().length == 0 ? null : gpus.addresses()[0];
  }
}
