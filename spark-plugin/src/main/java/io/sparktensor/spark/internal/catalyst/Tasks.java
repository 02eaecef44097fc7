package io.sparktensor.spark.internal.catalyst;

import java.util.concurrent.CancellationException;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;

/** Carries a task over to the threads that work for it. */
public final class Tasks {
  private Tasks() {}

  /** Spark's operators find their memory manager and metrics through the thread's task. */
  public static Runnable within(TaskContext task, Runnable body) {
    return () -> {
      TaskContext$.MODULE$.setTaskContext(task);
      body.run();
    };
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
