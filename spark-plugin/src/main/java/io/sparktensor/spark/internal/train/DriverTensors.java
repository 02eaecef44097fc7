package io.sparktensor.spark.internal.train;

import io.sparktensor.Batch;
import io.sparktensor.CloseableIterator;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.load.ClosingIterator;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.spark.internal.schema.Schemas;
import java.util.Iterator;
import java.util.List;
import java.util.function.BiFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.jspecify.annotations.Nullable;

/** Iterates over one tensor column on the driver, in heap memory that the user may keep. */
public final class DriverTensors {
  private static final int ROWS_AT_ONCE = 256;
  private static final long BYTES_AT_ONCE = 8L << 20;

  private DriverTensors() {}

  public static <T> CloseableIterator<T> batches(
      Dataset<Row> frame, int batchSize, BiFunction<Batch, String, T> form) {
    return open(
        frame,
        Checks.atLeast("batchSize", batchSize, 1),
        Shapes.MAX_BYTES,
        Batcher.Overflow.REFUSE,
        form);
  }

  public static CloseableIterator<@Nullable Tensor> rows(Dataset<Row> frame) {
    CloseableIterator<List<@Nullable Tensor>> lists =
        open(frame, ROWS_AT_ONCE, BYTES_AT_ONCE, Batcher.Overflow.SPLIT, Batch::tensors);
    return new Rows(
        lists, PullIterator.<@Nullable Tensor>flatten(() -> lists.hasNext() ? lists.next() : null));
  }

  private static <T> CloseableIterator<T> open(
      Dataset<Row> frame,
      int batchSize,
      long maxBytes,
      Batcher.Overflow overflow,
      BiFunction<Batch, String, T> form) {
    SpecCheck check = new SpecCheck(Schemas.column(Schemas.pure(frame.schema())));
    DataFrameLoaderSpec spec = DataFrameLoaderSpec.plan("rows", frame, new LoadOptions());
    DriverBlocks blocks = new DriverBlocks(spec.readers(), spec);
    TaskResources resources = new TaskResources(spec.environment(), 1, PageableMemory.INSTANCE);
    blocks.start(resources, overflow == Batcher.Overflow.REFUSE ? batchSize : 0);
    Batcher batcher = new Batcher(blocks::next, batchSize, maxBytes, overflow);
    PullIterator<T> batches =
        () -> {
          try (RowSelection rows = batcher.next()) {
            if (rows == null) {
              return null;
            }
            Column column = new Column(check, rows, 0, BatchArena.HEAP);
            return form.apply(
                Internals.batch(new BatchColumns(List.of(column), BatchArena.HEAP)), column.name());
          }
        };
    return new ClosingIterator<>(
        batches, () -> Failures.closeAll(List.of(resources.threads(), blocks, resources)));
  }

  private record Rows(CloseableIterator<?> lists, Iterator<@Nullable Tensor> rows)
      implements CloseableIterator<@Nullable Tensor> {
    @Override
    public boolean hasNext() {
      return rows.hasNext();
    }

    @Override
    public @Nullable Tensor next() {
      return rows.next();
    }

    @Override
    public void close() {
      lists.close();
    }
  }
}
