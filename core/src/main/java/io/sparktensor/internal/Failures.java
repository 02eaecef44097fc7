package io.sparktensor.internal;

import io.sparktensor.TensorException;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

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
        : new TensorException(summary(failure), failure);
  }

  /**
   * Describes a failure briefly, with its root cause. Spark's own messages hold whole stack traces,
   * and often omit that cause.
   */
  public static String summary(Throwable failure) {
    TensorException refusal = find(failure, TensorException.class);
    if (refusal != null) {
      return String.valueOf(refusal.getMessage());
    }
    String own = withoutTrace(failure);
    String root = withoutTrace(rootOf(failure));
    return own.contains(root) ? own : own + " Its cause is " + root;
  }

  /** Drops the indented lines, which are the frames of a Java or Python stack trace. */
  private static String withoutTrace(Throwable failure) {
    return failure
        .toString()
        .lines()
        .filter(line -> !line.isEmpty() && !Character.isWhitespace(line.charAt(0)))
        .collect(Collectors.joining(" "));
  }

  /** Returns the failure or the first of its causes that has this class, or null. */
  public static <T> @Nullable T find(@Nullable Throwable failure, Class<T> kind) {
    return failure == null || kind.isInstance(failure)
        ? kind.cast(failure)
        : find(failure.getCause(), kind);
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
