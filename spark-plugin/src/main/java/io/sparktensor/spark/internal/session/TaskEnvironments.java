package io.sparktensor.spark.internal.session;

import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.schema.SparkArrow;
import java.io.Serializable;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.UnaryOperator;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.util.TaskCompletionListener;

/**
 * Makes the {@link TaskEnvironment} of a task, or of the driver, from settings that the driver
 * read.
 */
public record TaskEnvironments(long maxBytes, String timeZone) implements Serializable {
  private static final AtomicLong DRIVER_PASSES = new AtomicLong();

  /** The tasks of this executor that are workers. */
  private static final Set<Long> WORKERS = ConcurrentHashMap.newKeySet();

  /** Lets the running task use a share of its executor's cores, however few Spark counts for it. */
  public static void becomeWorker() {
    TaskContext task = TaskContext.get();
    WORKERS.add(task.taskAttemptId());
    task.addTaskCompletionListener(
        (TaskCompletionListener) ended -> WORKERS.remove(ended.taskAttemptId()));
  }

  public static TaskEnvironments of(SparkSession spark) {
    return new TaskEnvironments(
        Settings.maxTaskMemory(spark), spark.conf().get("spark.sql.session.timeZone"));
  }

  /** Returns native memory that lasts until the running task ends. */
  public BufferPool taskPool() {
    TaskResources resources = new TaskResources(current(), 1, PageableMemory.INSTANCE);
    TaskContext.get()
        .addTaskCompletionListener((TaskCompletionListener) ended -> resources.close());
    return resources.pool();
  }

  public TaskEnvironment current() {
    TaskContext task = TaskContext.get();
    SparkArrow codec = new SparkArrow(timeZone);
    return task == null
        ? new TaskEnvironment(
            "driver" + DRIVER_PASSES.incrementAndGet(),
            maxBytes,
            UnaryOperator.identity(),
            () -> {},
            codec,
            Runtime.getRuntime()::availableProcessors)
        : new TaskEnvironment(
            "task" + task.taskAttemptId(),
            maxBytes,
            body -> Tasks.within(task, body),
            () -> Tasks.checkAlive(task),
            codec,
            () -> cores(task));
  }

  private static int cores(TaskContext task) {
    if (!WORKERS.contains(task.taskAttemptId())) {
      return task.cpus();
    }
    int machine = Runtime.getRuntime().availableProcessors();
    int executor = Math.min(machine, SparkEnv.get().conf().getInt("spark.executor.cores", machine));
    return Math.max(task.cpus(), executor / Math.max(1, WORKERS.size()));
  }
}
