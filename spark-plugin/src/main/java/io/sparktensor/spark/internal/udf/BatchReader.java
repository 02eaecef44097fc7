package io.sparktensor.spark.internal.udf;

import io.sparktensor.Batch;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.Scope;
import io.sparktensor.internal.column.Selection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.column.Workspace;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.memory.HostMemory;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.session.Hosts;
import io.sparktensor.torch.internal.Telemetry;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;

/** Runs a function on each batch of one partition, in memory that the next batch reuses. */
final class BatchReader implements AutoCloseable {
  private final Workspace workspace;
  private final List<SpecCheck> checks;
  private final Batcher batcher;

  /** What a task needs to read its partition. */
  record Plan(StructType schema, int batchSize, long maxBytes, Hosts hosts)
      implements Serializable {}

  BatchReader(Plan plan, Iterator<Row> rows, HostMemory staging) {
    Telemetry.optOut();
    List<RowChunk.Reader> readers =
        Arrays.stream(plan.schema().fields()).map(RowChunk.Reader::of).toList();
    this.checks = Schemas.columns(plan.schema()).stream().map(SpecCheck::new).toList();
    this.batcher =
        new Batcher(
            () -> rows.hasNext() ? new RowChunk(rows.next(), readers) : null,
            plan.batchSize(),
            plan.maxBytes(),
            Batcher.Overflow.SPLIT);
    this.workspace = new Workspace(plan.hosts().current(), Workspace.defaultThreads(), staging);
    // A limit above this plan ends the task without draining it.
    TaskContext.get().addTaskCompletionListener((TaskCompletionListener) task -> close());
  }

  /**
   * Returns null after the last batch. {@code function} must return nothing that views the batch.
   */
  <T> @Nullable T next(TensorFunction<Batch, T> function) {
    Tasks.checkAlive(TaskContext.get());
    Selection rows = batcher.next();
    if (rows == null) {
      close();
      return null;
    }
    try (rows;
        Scope scope = workspace.openScope()) {
      List<Column> columns =
          Column.over(checks, rows, scope).stream().map(Column::checked).toList();
      return function.apply(Faces.batch(new Table(columns, scope)));
    } catch (Exception e) {
      throw Failures.rethrow(e);
    }
  }

  @Override
  public void close() {
    workspace.close();
  }
}
