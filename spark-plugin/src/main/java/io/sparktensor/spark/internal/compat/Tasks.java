package io.sparktensor.spark.internal.compat;

import java.util.concurrent.CancellationException;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;
import org.apache.spark.resource.ResourceInformation;
import org.jspecify.annotations.Nullable;

/** Gives a Spark task's context to the threads that work for it. */
public final class Tasks {
  private Tasks() {}

  /** Spark's operators find their memory manager and metrics through the thread's task. */
  public static Runnable within(TaskContext task, Runnable body) {
    return () -> {
      TaskContext$.MODULE$.setTaskContext(task);
      body.run();
    };
  }

  /** Returns the GPU that Spark gave the current task, if any. */
  public static @Nullable String assignedGpu() {
    TaskContext task = TaskContext.get();
    ResourceInformation gpus = task == null ? null : task.resourcesJMap().get("gpu");
    return gpus == null || gpus.addresses().length == 0 ? null : gpus.addresses()[0];
  }

  /** Throws if Spark has been asked to kill the task. */
  public static void checkAlive(TaskContext task) {
    task.killTaskIfInterrupted();
  }

  /** Throws also if the loader that owns this thread is closed. */
  public static void checkRunning(TaskContext task) {
    checkAlive(task);
    if (Thread.currentThread().isInterrupted()) {
      throw new CancellationException("The loader is closed.");
    }
  }
}
