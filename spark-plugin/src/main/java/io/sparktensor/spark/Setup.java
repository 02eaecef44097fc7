package io.sparktensor.spark;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.session.SharedValues;
import java.io.Serial;
import java.io.Serializable;
import java.time.Duration;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * A value that functions need on executors and that is costly to make, such as a model. Create it
 * on the driver, and call {@link #get} inside the function. A value that is {@link AutoCloseable}
 * is closed for you.
 */
@DefaultSerializer(JavaSerializer.class)
public final class Setup<T> implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private static final Duration DEFAULT_IDLE = Duration.ofMinutes(10);

  /** Makes the value, where it is first needed. */
  @FunctionalInterface
  public interface Factory<T> extends Serializable {
    /** Returns a new value, which must not be null. */
    T create() throws Exception;
  }

  private final String id = UUID.randomUUID().toString();
  private final Factory<T> factory;
  private final @Nullable Duration keepIdle;

  private Setup(Factory<T> factory, @Nullable Duration keepIdle) {
    this.factory = factory;
    this.keepIdle = keepIdle;
  }

  /**
   * Makes one value in each task that asks, and closes it when the task ends, also by failure. A
   * loader's transforms and collate functions share it between their threads.
   */
  public static <T> Setup<T> perTask(Factory<T> factory) {
    return new Setup<>(factory, null);
  }

  /**
   * Makes one value in each executor that asks, and there one for each GPU that Spark gives its
   * tasks. It is shared between tasks, so it must be safe for several threads. It is closed when no
   * task has used it for ten minutes, or the executor stops.
   */
  public static <T> Setup<T> perExecutor(Factory<T> factory) {
    return perExecutor(factory, DEFAULT_IDLE);
  }

  /**
   * Like {@link #perExecutor(Factory)}, but closes the value once it is unused for {@code
   * keepIdle}.
   */
  public static <T> Setup<T> perExecutor(Factory<T> factory, Duration keepIdle) {
    return new Setup<>(factory, keepIdle);
  }

  /** Returns the value, which is valid until the current task ends. */
  public T get() {
    return keepIdle == null
        ? SharedValues.perTask(id, factory::create)
        : SharedValues.perExecutor(id + "/" + Tasks.assignedGpu(), keepIdle, factory::create);
  }
}
