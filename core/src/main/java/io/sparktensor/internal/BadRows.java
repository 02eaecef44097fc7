package io.sparktensor.internal;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import java.io.Serial;
import java.util.Map;
import java.util.NavigableMap;
import java.util.NavigableSet;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Says which rows of a batch failed, and why. It is attached as the cause of a {@link
 * TensorException}, so that a loader or a prediction can leave those rows out.
 */
public final class BadRows extends RuntimeException {
  @Serial private static final long serialVersionUID = 1;

  private final NavigableMap<Integer, RuntimeException> failures;

  /** Collects failures from any thread. */
  public static final class Found {
    private final Map<Integer, RuntimeException> failures = new ConcurrentHashMap<>();

    public void add(int row, RuntimeException failure) {
      failures.putIfAbsent(row, failure);
    }

    public void throwIfAny() {
      if (!failures.isEmpty()) {
        throw new BadRows(new TreeMap<>(failures)).refusal();
      }
    }
  }

  private BadRows(NavigableMap<Integer, RuntimeException> failures) {
    super("The rows " + Checks.quoted(failures.keySet()), failures.firstEntry().getValue());
    this.failures = failures;
  }

  /** Finds one among the causes of a failure, or returns null. */
  public static @Nullable BadRows in(@Nullable Throwable failure) {
    return Failures.find(failure, BadRows.class);
  }

  public NavigableSet<Integer> rows() {
    return failures.navigableKeySet();
  }

  /** Returns the rows from 0 to {@code count - 1} that did not fail. */
  public int[] others(int count) {
    return IntStream.range(0, count).filter(row -> !failures.containsKey(row)).toArray();
  }

  public RuntimeException failure(int row) {
    return requireNonNull(failures.get(row));
  }

  /** Returns a row's failure, of its original class, with a note that identifies the row. */
  public RuntimeException named(int row, String name) {
    RuntimeException failure = failure(row);
    String note = "The row is " + name + ".";
    if (failure instanceof TensorException) {
      return new TensorException(failure.getMessage() + " " + note, failure);
    }
    failure.addSuppressed(new TensorException(note));
    return failure;
  }

  /**
   * Returns the same error with {@code offset} added to the numbers of its bad rows, if it has any.
   */
  public static TensorException shifted(TensorException refusal, int offset) {
    BadRows bad = in(refusal);
    if (bad == null) {
      return refusal;
    }
    TreeMap<Integer, RuntimeException> later = new TreeMap<>();
    bad.failures.forEach((row, failure) -> later.put(row + offset, failure));
    return new BadRows(later).refusal();
  }

  private TensorException refusal() {
    int row = failures.firstKey();
    return new TensorException("Row %d: %s".formatted(row, failure(row).getMessage()), this);
  }
}
