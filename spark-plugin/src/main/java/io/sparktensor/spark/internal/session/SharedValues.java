package io.sparktensor.spark.internal.session;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.torch.internal.Telemetry;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The values of {@code Setup}s in this JVM. Each is kept while a task, or a value whose factory
 * asked for it, holds it, and for a while after.
 */
public final class SharedValues {
  private static final Logger LOG = LoggerFactory.getLogger(SharedValues.class);
  private static final Map<String, Entry> ENTRIES = new ConcurrentHashMap<>();

  /** The entry whose factory this thread is running. */
  private static final ThreadLocal<@Nullable Entry> MAKING = new ThreadLocal<>();

  /** The holder of values that are asked for on the driver. It never releases them. */
  private static final Object DRIVER = new Object();

  static {
    Runtime.getRuntime()
        .addShutdownHook(
            new Thread(
                () -> ENTRIES.values().forEach(entry -> entry.expire(entry.acquisitions.get()))));
  }

  private SharedValues() {}

  public static <T> T perTask(String id, Callable<T> factory) {
    TaskContext task = TaskContext.get();
    Entry making = MAKING.get();
    if (task == null || (making != null && !making.perTask)) {
      throw new TensorException(
          "A per-task value was asked for outside a task, or by a per-executor factory, which outlives it. Call get() inside the function, or use Setup.perExecutor.");
    }
    return get(
        id + "/" + task.taskAttemptId(), key -> new Entry(key, true, Duration.ZERO), factory);
  }

  public static <T> T perExecutor(String id, Duration keepIdle, Callable<T> factory) {
    return get(id, key -> new Entry(key, false, keepIdle), factory);
  }

  @SuppressWarnings("unchecked") // A key always comes with the same factory.
  private static <T> T get(String key, Function<String, Entry> create, Callable<T> factory) {
    while (true) {
      Object value = ENTRIES.computeIfAbsent(key, create).use(factory);
      if (value != null) {
        return (T) value;
      }
    }
  }

  private static final class Entry {
    private final String key;
    private final boolean perTask;
    private final Duration keepIdle;
    private final Set<Object> holders = new HashSet<>();
    private final List<Entry> needed = new ArrayList<>();

    /** Counts new holders, so that a timer can tell whether the value was used since it was set. */
    private final AtomicLong acquisitions = new AtomicLong();

    private @Nullable Object value;
    private boolean closed;

    Entry(String key, boolean perTask, Duration keepIdle) {
      this.key = key;
      this.perTask = perTask;
      this.keepIdle = keepIdle;
    }

    /** Returns null if the entry has just been closed, and another must be made. */
    synchronized @Nullable Object use(Callable<?> factory) {
      if (closed) {
        return null;
      }
      Entry asking = MAKING.get();
      Object result = value == null ? make(factory, asking) : value;
      TaskContext task = TaskContext.get();
      Object holder =
          asking != null ? asking : task != null ? (Object) task.taskAttemptId() : DRIVER;
      if (holders.add(holder)) {
        acquisitions.incrementAndGet();
        if (asking != null) {
          asking.needed.add(this);
        } else if (task != null) {
          task.addTaskCompletionListener((TaskCompletionListener) ended -> leave(holder));
        }
      }
      return result;
    }

    private Object make(Callable<?> factory, @Nullable Entry asking) {
      Telemetry.optOut();
      MAKING.set(this);
      try {
        Object made = requireNonNull(factory.call(), "A Setup's factory returned null.");
        value = made;
        return made;
      } catch (Throwable e) {
        close();
        throw Failures.rethrow(e);
      } finally {
        MAKING.set(asking);
      }
    }

    private synchronized void leave(Object holder) {
      holders.remove(holder);
      long seen = acquisitions.get();
      if (holders.isEmpty() && keepIdle.isZero()) {
        close();
      } else if (holders.isEmpty()) {
        CompletableFuture.delayedExecutor(keepIdle.toMillis(), TimeUnit.MILLISECONDS)
            .execute(() -> expire(seen));
      }
    }

    synchronized void expire(long seen) {
      try {
        if (acquisitions.get() == seen && holders.isEmpty()) {
          close();
        }
      } catch (RuntimeException e) {
        LOG.warn("Closing the value of a per-executor Setup failed.", e);
      }
    }

    /** Closes the value, and only then lets go of those that it was made from. */
    private void close() {
      List<AutoCloseable> steps = new ArrayList<>();
      if (value instanceof AutoCloseable resource) {
        steps.add(resource);
      }
      needed.forEach(entry -> steps.add(() -> entry.leave(this)));
      needed.clear();
      value = null;
      closed = true;
      ENTRIES.remove(key, this);
      Failures.closeAll(steps);
    }
  }
}
