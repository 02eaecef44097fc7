package io.sparktensor.spark.internal.udf;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.torch.internal.Telemetry;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.function.BiFunction;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;

/** Runs a function on each batch of one partition, in memory that later batches reuse. */
final class BatchReader implements AutoCloseable {
  /** A shorter run on the CPU gains less from another thread than the hand-over costs. */
  private static final long BRIEF_RUN_NANOS = 1_000_000;

  private final TaskResources resources;
  private final List<SpecCheck> checks;
  private final Batcher batcher;
  private final BatchFunction function;
  private @Nullable Started ahead;
  private volatile long lastRunNanos = Long.MAX_VALUE;

  /** The rows and the memory of a batch that the function was given. */
  record InputBatch(RowSelection rows, BatchArena arena) implements AutoCloseable {
    @Override
    public void close() {
      arena.close();
      rows.close();
    }
  }

  private record Started(InputBatch given, Future<List<Batch>> outputs) {}

  BatchReader(BatchOptions batching, PullIterator<? extends Chunk> input, BatchFunction function) {
    Telemetry.optOut();
    this.function = function;
    this.checks = Schemas.columns(batching.schema()).stream().map(SpecCheck::new).toList();
    this.batcher = batching.batcher(input);
    TaskEnvironment environment = batching.environments().current();
    this.resources =
        new TaskResources(
            environment, TaskResources.defaultThreads(environment), function.staging());
    // A limit above this plan ends the task without draining it.
    TaskContext.get().addTaskCompletionListener((TaskCompletionListener) task -> close());
  }

  BufferPool pool() {
    return resources.pool();
  }

  /** Returns null after the last batch. The outputs are valid while {@code finish} runs. */
  <T> @Nullable T next(BiFunction<InputBatch, List<Batch>, T> finish) {
    Tasks.checkAlive(TaskContext.get());
    try {
      if (function instanceof BatchFunction.Overlapping overlapping) {
        return nextOverlapped(overlapping, finish);
      }
      try (InputBatch given = take()) {
        if (given == null) {
          resources.finish();
          return null;
        }
        given.arena().allowViews();
        return finish.apply(given, function.apply(batchOf(given)));
      }
    } catch (Exception e) {
      throw Failures.rethrow(e);
    }
  }

  /** While one batch runs, this thread reads and readies the next. One runs at a time. */
  private <T> @Nullable T nextOverlapped(
      BatchFunction.Overlapping overlapping, BiFunction<InputBatch, List<Batch>, T> finish)
      throws Exception {
    Started current = ahead == null ? start(overlapping, null) : ahead;
    if (current == null) {
      resources.finish();
      return null;
    }
    ahead = start(overlapping, current);
    try (InputBatch given = current.given()) {
      return finish.apply(given, current.outputs().get());
    }
  }

  private @Nullable Started start(BatchFunction.Overlapping overlapping, @Nullable Started before)
      throws Exception {
    InputBatch given = take();
    if (given == null) {
      return null;
    }
    boolean onCpu = !overlapping.usesGpu();
    if (onCpu) {
      given.arena().allowViews();
    }
    Callable<List<Batch>> readied = overlapping.ready(batchOf(given));
    FutureTask<List<Batch>> run = new FutureTask<>(() -> timed(readied));
    try {
      if (before != null) {
        before.outputs().get();
      }
    } finally {
      // It frees what was readied.
      if (onCpu && lastRunNanos < BRIEF_RUN_NANOS) {
        run.run();
      } else {
        resources.threads().pool().execute(run);
      }
    }
    return new Started(given, run);
  }

  private List<Batch> timed(Callable<List<Batch>> run) throws Exception {
    long start = System.nanoTime();
    List<Batch> outputs = run.call();
    lastRunNanos = System.nanoTime() - start;
    return outputs;
  }

  private @Nullable InputBatch take() {
    RowSelection rows = batcher.next();
    return rows == null ? null : new InputBatch(rows, resources.openArena());
  }

  private Batch batchOf(InputBatch given) {
    List<Column> columns = Column.over(checks, given.rows(), given.arena());
    columns.forEach(Column::checked);
    return Internals.batch(new BatchColumns(columns, given.arena()));
  }

  @Override
  public void close() {
    resources.close();
  }
}
