package io.sparktensor.internal.python;

import io.sparktensor.internal.Failures;
import java.io.Serial;
import org.jspecify.annotations.Nullable;

/** A Python function has raised, ended its process, or run out of time. */
public final class PythonFailure extends RuntimeException {
  @Serial private static final long serialVersionUID = 1;

  /** How it failed. */
  public enum Kind {
    /** Its input or its results do not have the types that they had in training. */
    REFUSED,
    /** It returned other columns than in training, which is no single row's fault. */
    MISFIT,
    RAISED,
    ENDED,
    TIMED_OUT
  }

  public final Kind kind;

  /** Python's traceback, or an empty string. */
  public final String trace;

  PythonFailure(Kind kind, String message, String trace) {
    super(message);
    this.kind = kind;
    this.trace = trace;
    if (!trace.isEmpty()) {
      addSuppressed(new Exception(trace));
    }
  }

  /** Returns the PythonFailure among a failure and its causes, or null. */
  public static @Nullable PythonFailure in(@Nullable Throwable failure) {
    return Failures.find(failure, PythonFailure.class);
  }
}
