package io.sparktensor.spark.internal.session;

import io.sparktensor.internal.column.Host;
import io.sparktensor.internal.column.Workspace;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.schema.SparkArrow;
import java.io.Serializable;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.UnaryOperator;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.util.TaskCompletionListener;

/** Makes the {@link Host} of a task, or of the driver, from settings that the driver read. */
public record Hosts(long maxBytes, String timeZone) implements Serializable {
  private static final AtomicLong DRIVER_PASSES = new AtomicLong();

  public static Hosts of(SparkSession spark) {
    return new Hosts(Settings.maxTaskMemory(spark), spark.conf().get("spark.sql.session.timeZone"));
  }

  /** Returns native memory that lasts until the running task ends. */
  public BufferPool taskPool() {
    Workspace workspace = new Workspace(current(), 1, PageableMemory.INSTANCE);
    TaskContext.get()
        .addTaskCompletionListener((TaskCompletionListener) ended -> workspace.close());
    return workspace.pool();
  }

  public Host current() {
    TaskContext task = TaskContext.get();
    SparkArrow codec = new SparkArrow(timeZone);
    return task == null
        ? new Host(
            "driver" + DRIVER_PASSES.incrementAndGet(),
            maxBytes,
            UnaryOperator.identity(),
            () -> {},
            codec)
        : new Host(
            "task" + task.taskAttemptId(),
            maxBytes,
            body -> Tasks.within(task, body),
            () -> Tasks.checkAlive(task),
            codec);
  }
}
