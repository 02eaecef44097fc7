package io.sparktensor.spark.internal;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.Failures;
import io.sparktensor.torch.internal.Telemetry;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The values of {@code Setup}s in this JVM, each kept while a task uses it and for a while after.
 */
public final class SharedValues {
  private static final Logger LOG = LoggerFactory.getLogger(SharedValues.class);
  private static final Map<String, Entry> ENTRIES = new ConcurrentHashMap<>();

  /** Stands for users on the driver, who never end. */
  private static final long NO_TASK = -1;

  static {
    Runtime.getRuntime()
        .addShutdownHook(
            new Thread(() -> ENTRIES.values().forEach(entry -> entry.expire(entry.uses))));
  }

  private SharedValues() {}

  @SuppressWarnings("unchecked") // A key always comes with the same factory.
  public static <T> T get(
      String key, @Nullable TaskContext task, Duration keepIdle, Callable<T> factory) {
    while (true) {
      Object value = ENTRIES.computeIfAbsent(key, Entry::new).use(task, keepIdle, factory);
      if (value != null) {
        return (T) value;
      }
    }
  }

  private static final class Entry {
    private final String key;
    private final Set<Long> tasks = new HashSet<>();
    private @Nullable Object value;
    private boolean closed;

    /** Counts arrivals, so that a timer can tell whether anyone came since it was set. */
    private volatile long uses;

    Entry(String key) {
      this.key = key;
    }

    /** Returns null if the entry has just been closed, and another must be made. */
    synchronized @Nullable Object use(
        @Nullable TaskContext task, Duration keepIdle, Callable<?> factory) {
      if (closed) {
        return null;
      }
      if (value == null) {
        Telemetry.optOut();
        try {
          value = requireNonNull(factory.call(), "A Setup's factory returned null.");
        } catch (Exception e) {
          closed = true;
          ENTRIES.remove(key);
          throw Failures.rethrow(e);
        }
      }
      Object result = value;
      if (tasks.add(task == null ? NO_TASK : task.taskAttemptId()) && task != null) {
        uses = uses + 1;
        // Listeners run last to first, so a value is closed before those that its factory used.
        task.addTaskCompletionListener(
            (TaskCompletionListener) ended -> leave(ended.taskAttemptId(), keepIdle));
      }
      return result;
    }

    private synchronized void leave(long task, Duration keepIdle) {
      tasks.remove(task);
      long usesNow = uses;
      if (tasks.isEmpty() && keepIdle.isZero()) {
        close();
      } else if (tasks.isEmpty()) {
        CompletableFuture.delayedExecutor(keepIdle.toMillis(), TimeUnit.MILLISECONDS)
            .execute(() -> expire(usesNow));
      }
    }

    synchronized void expire(long usesThen) {
      try {
        if (uses == usesThen && tasks.isEmpty()) {
          close();
        }
      } catch (RuntimeException e) {
        LOG.warn("Closing the value of a per-executor Setup failed.", e);
      }
    }

    private void close() {
      Object old = value;
      value = null;
      closed = true;
      ENTRIES.remove(key, this);
      if (old instanceof AutoCloseable resource) {
        Failures.closeAll(List.of(resource));
      }
    }
  }
}
