package io.sparktensor.internal.tensor;

import io.sparktensor.TensorException;
import org.jspecify.annotations.Nullable;

/**
 * Refuses values that the heap cannot hold, since running out of memory ends an executor or the
 * driver.
 */
public final class HeapGuard {
  /** Beside a value, Spark holds a row buffer of twice its size, and a copy from that. */
  private static final int COPIES = 5;

  private static final long LARGEST = Runtime.getRuntime().maxMemory() / COPIES;

  private HeapGuard() {}

  /** Refuses a value that Spark could not pass on. {@code what} starts a sentence. */
  public static void checkCarries(String what, long bytes) {
    if (bytes > LARGEST) {
      throw refusal(
          "%s of %d bytes is copied on its way, and needs a heap of %d MiB"
              .formatted(what, bytes, ((bytes * COPIES) >> 20) + 1));
    }
  }

  /** Returns its argument, after checking that Spark can pass it on if it is a cell. */
  public static <T extends @Nullable Object> T carried(T value) {
    if (value instanceof byte[] cell) {
      checkCarries("A cell", cell.length);
    }
    return value;
  }

  static byte[] allocate(int bytes) {
    try {
      return new byte[bytes];
    } catch (OutOfMemoryError e) {
      throw refusal("A tensor of " + bytes + " bytes finds no room");
    }
  }

  /** Returns an error with no cause, since Spark exits on an {@link OutOfMemoryError} cause. */
  public static TensorException refusal(String problem) {
    return new TensorException(
        "%s, and this JVM's heap has %d MiB. Make it smaller, or raise spark.executor.memory; on the driver and in local mode, spark.driver.memory; without Spark, -Xmx."
            .formatted(problem, Runtime.getRuntime().maxMemory() >> 20));
  }
}
