package io.sparktensor.internal.load;

import static java.util.Objects.requireNonNull;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.RowTransform;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/** Applies one {@link RowTransform} to the rows of each batch, in parallel. */
final class TransformRunner {
  private final RowTransform transform;
  private final long seed;
  private final LoadOptions options;
  private final Map<String, SpecCheck> checks = new ConcurrentHashMap<>();
  private final AtomicReference<@Nullable List<String>> names = new AtomicReference<>();

  TransformRunner(RowTransform transform, long seed, LoadOptions options) {
    this.transform = transform;
    this.seed = seed;
    this.options = options;
  }

  List<Column> apply(List<Column> input, BatchSampler.PlannedBatch planned, BatchArena arena) {
    Batch batch = Internals.batch(new BatchColumns(input, arena));
    Map<?, ?>[] outputs = new Map<?, ?>[planned.rows().size()];
    BadRows.Found failures = new BadRows.Found();
    arena.parallel(
        outputs.length,
        row -> {
          Map<String, ?> output;
          try {
            output = transform.apply(batch.row(row), planned.random(seed, row));
          } catch (InterruptedException e) {
            throw Failures.rethrow(e);
          } catch (Exception e) {
            failures.add(row, Failures.rethrow(e));
            return;
          }
          outputs[row] = checked(output);
        });
    failures.throwIfAny();
    Map<String, Column> columns = new LinkedHashMap<>();
    input.forEach(column -> columns.put(column.name(), column));
    // Nothing is known yet if every row so far was skipped.
    for (String name : Objects.requireNonNullElse(names.get(), List.<String>of())) {
      List<@Nullable Object> values =
          Arrays.stream(outputs)
              .<@Nullable Object>map(output -> Internals.unwrap(output.get(name)))
              .toList();
      if (values.isEmpty() && !checks.containsKey(name)) {
        continue;
      }
      RowSelection selection = RowSelection.of(new ObjectChunk(values));
      columns.put(name, new Column(check(name, values, columns.get(name)), selection, 0, arena));
    }
    return new ArrayList<>(columns.values());
  }

  private Map<String, ?> checked(@Nullable Map<String, ?> output) {
    if (output == null) {
      throw new TensorException(
          "The transform returned null. Return the changed columns; it cannot drop rows, so filter the DataFrame for that.");
    }
    if (names.get() == null) {
      names.compareAndSet(null, output.keySet().stream().sorted().toList());
    }
    List<String> expected = requireNonNull(names.get());
    if (output.size() != expected.size() || !output.keySet().containsAll(expected)) {
      throw new TensorException(
          "The transform returned %s for one row and %s for another. Return the same columns for all."
              .formatted(expected, output.keySet()));
    }
    return output;
  }

  /**
   * Returns the check for a column that the transform returned. Its first value settles its type.
   * Tensors are ragged if the column that they replace is, unless a rule says otherwise.
   */
  private SpecCheck check(String name, List<@Nullable Object> values, @Nullable Column replaced) {
    SpecCheck known = checks.get(name);
    if (known != null) {
      return known;
    }
    Object first = values.stream().filter(Objects::nonNull).findFirst().orElse(null);
    if (first == null) {
      if (replaced == null) {
        throw new TensorException(
            "The transform returned only nulls for the new column \"%s\" in the first batch, so its type is unknown. Return a default value."
                .formatted(name));
      }
      return new SpecCheck(replaced.type());
    }
    ColumnRule.Form form = options.rule(name).form();
    boolean ragged =
        form == ColumnRule.Form.BY_KIND
            ? replaced != null && replaced.type().isRagged()
            : form != ColumnRule.Form.STACKED;
    ColumnType type =
        first instanceof TensorView
            ? ColumnType.tensor(name, TensorSpec.of(ragged ? TensorKind.RAGGED : TensorKind.FIXED))
            : Column.ofValues(name, values, null).type();
    return checks.computeIfAbsent(
        name,
        unused ->
            new SpecCheck(
                type,
                "Return one shape, or ask the loader for ragged(\"%s\") or a padding."
                    .formatted(name)));
  }
}
