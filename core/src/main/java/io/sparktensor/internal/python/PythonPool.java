package io.sparktensor.internal.python;

import io.sparktensor.TensorException;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.PythonFunction;
import java.time.Duration;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.Semaphore;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The processes that run a model's functions. One that has ended is replaced. */
public final class PythonPool implements AutoCloseable {
  private final PythonSettings settings;
  private final List<PythonFunction> functions;
  private final Semaphore permits;
  private final Deque<PythonProcess> idle = new ConcurrentLinkedDeque<>();
  private final Set<PythonProcess> all = new HashSet<>();
  private boolean closed;

  /**
   * Starts the processes, and waits until each has loaded the Python functions among {@code steps}.
   * If there are no such functions, it starts none.
   */
  public PythonPool(@Nullable PythonSettings trusted, List<PreprocessingStep> steps) {
    functions = PythonFunction.in(steps);
    if (trusted == null && !functions.isEmpty()) {
      throw PythonFunction.untrusted(functions);
    }
    settings =
        trusted != null ? trusted : new PythonSettings("", List.of(), Map.of(), 0, Duration.ZERO);
    permits = new Semaphore(settings.workers() == 0 ? Integer.MAX_VALUE : settings.workers(), true);
    try {
      for (int i = 0; !functions.isEmpty() && i < Math.max(1, settings.workers()); i++) {
        idle.add(start());
      }
      idle.forEach(PythonProcess::load);
    } catch (RuntimeException | Error e) {
      close();
      throw e;
    }
  }

  /** Returns the steps, with each Python function replaced by a step that calls this pool. */
  public List<PreprocessingStep> bind(List<PreprocessingStep> steps) {
    return steps.stream()
        .map(
            step ->
                step instanceof PythonFunction own
                    ? new BoundFunction(own, functions.indexOf(own))
                    : step)
        .toList();
  }

  private final class BoundFunction implements PreprocessingStep {
    private final PythonFunction function;
    private final int index;

    BoundFunction(PythonFunction function, int index) {
      this.function = function;
      this.index = index;
    }

    @Override
    public BatchColumns apply(BatchColumns batch) {
      try {
        return call(batch);
      } catch (PythonFailure failure) {
        BadRows.Found found = new BadRows.Found();
        findFailingRows(batch, 0, batch.rows(), failure, found);
        found.throwIfAny();
        throw failure.kind == PythonFailure.Kind.REFUSED
            ? new TensorException(String.valueOf(failure.getMessage()), failure)
            : failure;
      }
    }

    /** Bisects rows on which the function has raised, to find those that fail alone. */
    private void findFailingRows(
        BatchColumns batch, int from, int to, PythonFailure failure, BadRows.Found found) {
      if (failure.kind == PythonFailure.Kind.ENDED
          || failure.kind == PythonFailure.Kind.TIMED_OUT) {
        throw failure;
      }
      if (failure.kind == PythonFailure.Kind.MISFIT) {
        throw new TensorException(String.valueOf(failure.getMessage()), failure);
      }
      if (to - from == 1) {
        found.add(from, failure);
        return;
      }
      int[] ends = {from, (from + to) >>> 1, to};
      for (int half = 0; half < 2 && to > from; half++) {
        try {
          BatchColumns unused =
              call(batch.take(IntStream.range(ends[half], ends[half + 1]).toArray()));
        } catch (PythonFailure again) {
          findFailingRows(batch, ends[half], ends[half + 1], again, found);
        }
      }
    }

    private BatchColumns call(BatchColumns batch) {
      permits.acquireUninterruptibly();
      try {
        PythonProcess process = aliveOrNew(idle.pollFirst());
        try {
          return process.call(index, function.name(), batch);
        } finally {
          // A replacement goes to the back of the queue, since it is still starting.
          PythonProcess next = aliveOrNew(process);
          if (next == process) {
            idle.addFirst(next);
          } else {
            idle.addLast(next);
          }
        }
      } finally {
        permits.release();
      }
    }
  }

  private PythonProcess aliveOrNew(@Nullable PythonProcess process) {
    if (process != null && process.isAlive()) {
      return process;
    }
    synchronized (this) {
      all.remove(process);
    }
    return start();
  }

  private synchronized PythonProcess start() {
    if (closed) {
      throw new TensorException("This model is closed. Open it again.");
    }
    PythonProcess process = new PythonProcess(settings, functions);
    all.add(process);
    return process;
  }

  @Override
  public synchronized void close() {
    closed = true;
    all.forEach(PythonProcess::kill);
    all.clear();
  }
}
