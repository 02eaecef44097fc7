package io.sparktensor.internal.load;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.RowTransform;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NumberCoercion;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.image.ImageColumn;
import io.sparktensor.internal.image.ImageProgram;
import io.sparktensor.internal.tensor.JavaArrays;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntToLongFunction;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/** Turns selected rows into staged batches. Several threads may call it at once. */
final class Collator {
  private final List<SpecCheck> checks;
  private final List<TransformRunner> transforms = new ArrayList<>();
  private final Map<String, ImageColumn> images = new HashMap<>();

  /** The image columns that travel as uint8, and are normalized on their device. */
  private final Map<String, ImageProgram> raw = new HashMap<>();

  private final AtomicLong growth = new AtomicLong(1);
  private final RowFailures failures;
  private final LoadOptions options;
  private final BatchTarget target;
  private final TaskResources resources;
  private final StatsCounter counter;

  Collator(
      List<ColumnType> columns,
      LoadOptions options,
      BatchTarget target,
      TaskResources resources,
      StatsCounter counter) {
    this.checks = columns.stream().map(SpecCheck::new).toList();
    this.options = options;
    this.target = target;
    this.resources = resources;
    this.counter = counter;
    this.failures = new RowFailures(columns, options, counter);
    options.images.forEach(
        (name, program) -> {
          if (target.copies()
              && program.dtype().isFloating()
              && options.transforms.isEmpty()
              && options.collateFunction == null
              && options.rule(name).equals(ColumnRule.DEFAULT)) {
            raw.put(name, program);
          }
          images.put(name, new ImageColumn(program, raw.containsKey(name)));
        });
    for (RowTransform transform : options.transforms) {
      transforms.add(
          new TransformRunner(transform, SeededHash.of(options.seed, transforms.size()), options));
    }
  }

  /** Returns how many times larger than their rows batches have become, as by padding. */
  long growth() {
    return growth.get();
  }

  /** Collates a group of batches into one arena, and closes their rows. */
  HostGroup collate(List<BatchSampler.PlannedBatch> group) {
    BatchArena arena = resources.openArena();
    arena.limitBatches(options.maxBatchBytes);
    if (options.collateFunction == null) {
      arena.allowBorrowing();
    }
    List<HostBatch> staged = new ArrayList<>(group.size());
    RuntimeException failure = null;
    long start = System.nanoTime();
    try {
      for (BatchSampler.PlannedBatch planned : group) {
        arena.expect(group.size() - staged.size(), group.size() == 1 ? 0 : BatchGrouper.BYTES);
        Transformed rows = transformed(planned, arena);
        // A transform's time is counted apart. With one, a group has a single batch.
        start = options.changesRows() ? System.nanoTime() : start;
        staged.add(collate(rows.columns(), rows.kept(), arena));
      }
    } catch (Exception e) {
      failure = Failures.rethrow(e);
    } finally {
      // First, so that no view that a function has kept still reads the rows.
      arena.seal();
      group.forEach(planned -> planned.rows().close());
    }
    long stored = Math.max(1, BatchGrouper.bytes(group));
    HostGroup collated = new HostGroup(staged, arena, failure);
    growth.accumulateAndGet(collated.bytes() / stored, Math::max);
    counter.worked(StatsCounter.Stage.COLLATE, collated.rows(), collated.bytes(), start);
    return collated;
  }

  private HostBatch collate(
      List<Column> columns, BatchSampler.PlannedBatch planned, BatchArena arena) throws Exception {
    RowSelection rows = planned.rows();
    columns.replaceAll(
        column -> {
          DType wanted = options.rule(column.name()).dtype();
          return wanted == null ? column : NumberCoercion.of(column, wanted.isFloating());
        });
    columns.replaceAll(column -> column.converting(conversion(column.name())));
    ShardableDataset.MixedRows mixedRows = planned.mixedRows();
    String sourceColumn = mixedRows == null ? null : mixedRows.sourceColumn();
    if (mixedRows != null && sourceColumn != null) {
      long[] sources = IntStream.range(0, rows.size()).mapToLong(mixedRows::source).toArray();
      columns.add(Column.ofStacked(sourceColumn, JavaArrays.of(sources), null, true));
    }
    if (options.realColumn != null) {
      boolean[] real = new boolean[rows.size()];
      Arrays.fill(real, 0, rows.realRows(), true);
      columns.add(Column.ofStacked(options.realColumn, JavaArrays.of(real), null, true));
    }
    Batch batch = Internals.batch(new BatchColumns(columns, arena));
    TensorFunction<Batch, ?> function = options.collateFunction;
    return new StagingCopier(options, target, arena, raw)
        .stage(rows.size(), function == null ? batch : function.apply(batch), planned.state());
  }

  private record Transformed(BatchSampler.PlannedBatch kept, List<Column> columns) {}

  /** Runs the image steps and transforms. If some rows fail, it runs again without them. */
  private Transformed transformed(BatchSampler.PlannedBatch planned, BatchArena arena) {
    if (!options.changesRows()) {
      return new Transformed(planned, Column.over(checks, planned.rows(), arena));
    }
    long start = System.nanoTime();
    BatchSampler.PlannedBatch kept = planned;
    while (true) {
      try {
        List<Column> columns = changed(kept, arena);
        counter.worked(
            StatsCounter.Stage.TRANSFORM, kept.rows().size(), planned.rows().bytes(), start);
        return new Transformed(kept, columns);
      } catch (TensorException e) {
        if (!(e.getCause() instanceof BadRows bad)) {
          throw e;
        }
        kept = failures.without(bad, kept);
      }
    }
  }

  private List<Column> changed(BatchSampler.PlannedBatch planned, BatchArena arena) {
    List<Column> columns = Column.over(checks, planned.rows(), arena);
    IntToLongFunction seeds = row -> planned.random(SeededHash.of(options.seed, 0), row).nextLong();
    columns.replaceAll(
        column -> {
          ImageColumn steps = images.get(column.name());
          return steps == null ? column : steps.apply(column, column.name(), seeds, false, arena);
        });
    for (TransformRunner runner : transforms) {
      columns = runner.apply(columns, planned, arena);
    }
    if (planned.rows().size() > 0) {
      options.checkRules(columns.stream().map(Column::type).toList());
    }
    return columns;
  }

  /** Returns the dtype to gather a column in: with no collate function, the device's own. */
  private UnaryOperator<DType> conversion(String column) {
    DType wanted = options.rule(column).dtype();
    if (wanted != null) {
      return own -> wanted;
    }
    return options.collateFunction == null
        ? own -> target.accept(column, own)
        : UnaryOperator.identity();
  }
}
