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
  private final List<TransformRunner> transformers = new ArrayList<>();
  private final Map<String, ImageColumn> images = new HashMap<>();

  /** The images that travel as uint8, and are normalized on their device. */
  private final Map<String, ImageProgram> raw = new HashMap<>();

  private final AtomicLong growth = new AtomicLong(1);
  private final RowFailures failures;
  private final LoadOptions options;
  private final BatchTarget destination;
  private final TaskResources workspace;
  private final StatsCounter meter;

  Collator(
      List<ColumnType> columns,
      LoadOptions options,
      BatchTarget destination,
      TaskResources workspace,
      StatsCounter meter) {
    this.checks = columns.stream().map(SpecCheck::new).toList();
    this.options = options;
    this.destination = destination;
    this.workspace = workspace;
    this.meter = meter;
    this.failures = new RowFailures(columns, options, meter);
    options.images.forEach(
        (name, program) -> {
          if (destination.copies()
              && program.dtype().isFloating()
              && options.transforms.isEmpty()
              && options.collation.function() == null
              && options.collation.rule(name).equals(ColumnRule.DEFAULT)) {
            raw.put(name, program);
          }
          images.put(name, new ImageColumn(program, raw.containsKey(name)));
        });
    for (RowTransform transform : options.transforms) {
      transformers.add(
          new TransformRunner(
              transform, SeededHash.of(options.seed, transformers.size()), options.collation));
    }
  }

  /** Returns how many times larger than their rows batches have become, as by padding. */
  long growth() {
    return growth.get();
  }

  /** Closes the rows. */
  HostGroup collate(List<BatchSampler.Batched> group) {
    BatchArena scope = workspace.openScope();
    scope.limitBatches(options.maxBatchBytes);
    if (options.collation.function() == null) {
      scope.allowBorrowing();
    }
    List<HostBatch> staged = new ArrayList<>(group.size());
    RuntimeException failure = null;
    long start = System.nanoTime();
    try {
      for (BatchSampler.Batched batched : group) {
        scope.expect(group.size() - staged.size(), group.size() == 1 ? 0 : BatchGrouper.BYTES);
        Transformed rows = transformed(batched, scope);
        // A transform counts for itself, and its groups are of one batch.
        start = options.changesRows() ? System.nanoTime() : start;
        staged.add(collate(rows.columns(), rows.kept(), scope));
      }
    } catch (Exception e) {
      failure = Failures.rethrow(e);
    } finally {
      // First, so that no view that a function has kept still reads the rows.
      scope.seal();
      group.forEach(batched -> batched.rows().close());
    }
    long stored = Math.max(1, BatchGrouper.bytes(group));
    HostGroup collated = new HostGroup(staged, scope, failure);
    growth.accumulateAndGet(collated.bytes() / stored, Math::max);
    meter.worked(StatsCounter.Step.COLLATE, collated.rows(), collated.bytes(), start);
    return collated;
  }

  private HostBatch collate(List<Column> columns, BatchSampler.Batched batched, BatchArena scope)
      throws Exception {
    RowSelection rows = batched.rows();
    columns.replaceAll(
        column -> {
          DType wanted = options.collation.rule(column.name()).dtype();
          return wanted == null ? column : NumberCoercion.of(column, wanted.isFloating());
        });
    columns.replaceAll(column -> column.converting(conversion(column.name())));
    ShardableDataset.Drawn drawn = batched.drawn();
    String label = drawn == null ? null : drawn.label();
    if (drawn != null && label != null) {
      long[] sources = IntStream.range(0, rows.size()).mapToLong(drawn::source).toArray();
      columns.add(Column.ofStacked(label, JavaArrays.of(sources), null, true));
    }
    if (options.realColumn != null) {
      boolean[] real = new boolean[rows.size()];
      Arrays.fill(real, 0, rows.realRows(), true);
      columns.add(Column.ofStacked(options.realColumn, JavaArrays.of(real), null, true));
    }
    Batch batch = Internals.batch(new BatchColumns(columns, scope));
    TensorFunction<Batch, ?> function = options.collation.function();
    return new StagingCopier(options.collation, destination, scope, raw)
        .stage(rows.size(), function == null ? batch : function.apply(batch), batched.state());
  }

  private record Transformed(BatchSampler.Batched kept, List<Column> columns) {}

  /** A batch with rows that fail is made again without them. */
  private Transformed transformed(BatchSampler.Batched batched, BatchArena scope) {
    if (!options.changesRows()) {
      return new Transformed(batched, Column.over(checks, batched.rows(), scope));
    }
    long start = System.nanoTime();
    BatchSampler.Batched kept = batched;
    while (true) {
      try {
        List<Column> columns = changed(kept, scope);
        meter.worked(
            StatsCounter.Step.TRANSFORM, kept.rows().size(), batched.rows().bytes(), start);
        return new Transformed(kept, columns);
      } catch (TensorException e) {
        if (!(e.getCause() instanceof BadRows bad)) {
          throw e;
        }
        kept = failures.without(bad, kept);
      }
    }
  }

  private List<Column> changed(BatchSampler.Batched batched, BatchArena scope) {
    List<Column> columns = Column.over(checks, batched.rows(), scope);
    IntToLongFunction seeds = row -> batched.random(SeededHash.of(options.seed, 0), row).nextLong();
    columns.replaceAll(
        column -> {
          ImageColumn steps = images.get(column.name());
          return steps == null ? column : steps.apply(column, column.name(), seeds, false, scope);
        });
    for (TransformRunner transformer : transformers) {
      columns = transformer.apply(columns, batched, scope);
    }
    if (batched.rows().size() > 0) {
      options.collation.check(columns.stream().map(Column::type).toList());
    }
    return columns;
  }

  /**
   * With no function to see the rows first, they are gathered in the destination's dtype at once.
   */
  private UnaryOperator<DType> conversion(String column) {
    DType wanted = options.collation.rule(column).dtype();
    if (wanted != null) {
      return own -> wanted;
    }
    return options.collation.function() == null
        ? own -> destination.accept(column, own)
        : UnaryOperator.identity();
  }
}
