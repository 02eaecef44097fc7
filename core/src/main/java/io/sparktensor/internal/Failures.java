package io.sparktensor.internal;

import io.sparktensor.TensorException;
import java.util.concurrent.ExecutionException;

/** Carries failures across threads and across interfaces that allow no checked exception. */
public final class Failures {
  private Failures() {}

  /** Throws errors as they are, and returns anything else as an exception to throw. */
  public static RuntimeException rethrow(Throwable failure) {
    if (failure instanceof ExecutionException && failure.getCause() != null) {
      return rethrow(failure.getCause());
    }
    if (failure instanceof Error error) {
      throw error;
    }
    if (failure instanceof InterruptedException) {
      Thread.currentThread().interrupt();
    }
    return failure instanceof RuntimeException unchecked
        ? unchecked
        : new TensorException(failure.toString(), failure);
  }

  public static Throwable rootOf(Throwable failure) {
    return failure.getCause() == null ? failure : rootOf(failure.getCause());
  }

  /** Adds the column's name to a refusal that was raised without knowing it. */
  public static TensorException inColumn(String column, TensorException refusal) {
    return new TensorException("Column \"" + column + "\": " + refusal.getMessage(), refusal);
  }

  /** Closes each in turn whatever the others throw, then throws the first failure. */
  public static void closeAll(Iterable<? extends AutoCloseable> resources) {
    Throwable first = null;
    for (AutoCloseable resource : resources) {
      try {
        resource.close();
      } catch (Throwable failure) {
        if (first == null) {
          first = failure;
        } else if (!first.equals(failure)) {
          first.addSuppressed(failure);
        }
      }
    }
    if (first != null) {
      throw rethrow(first);
    }
  }
}
