package io.sparktensor.internal.load;

import static java.util.Objects.requireNonNull;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.Padded;
import io.sparktensor.Ragged;
import io.sparktensor.Tensor;
import io.sparktensor.TensorChunks;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.Gather;
import io.sparktensor.internal.column.NestedTensors;
import io.sparktensor.internal.column.PaddedRows;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.image.ImageProgram;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Collates each column by its rule, and copies every tensor of a batch's result into staging
 * memory, unless it is there already.
 */
final class StagingCopier {
  private final LoadOptions options;
  private final BatchTarget target;
  private final BatchArena arena;
  private final Map<String, TensorView> masks = new HashMap<>();
  private final Map<String, ImageProgram> raw;
  private long bytes;

  /** {@code raw} has the image columns that are normalized on the device. */
  StagingCopier(
      LoadOptions options, BatchTarget target, BatchArena arena, Map<String, ImageProgram> raw) {
    this.raw = raw;
    this.options = options;
    this.target = target;
    this.arena = arena;
  }

  HostBatch stage(int rows, @Nullable Object result, ResumeState state) {
    Object staged = HostBatch.transform(result, "", this::leaf);
    arena.retain();
    return new HostBatch(rows, bytes, staged, masks, state, arena);
  }

  private Object leaf(String name, Object value) {
    if (value instanceof Batch batch) {
      Map<String, @Nullable Object> columns = new LinkedHashMap<>();
      Internals.columns(batch)
          .columns()
          .forEach(column -> columns.put(column.name(), column(column)));
      return columns;
    }
    if (value instanceof Tensor tensor) {
      return view(name, Internals.view(tensor));
    }
    if (value instanceof Tensor[] tensors) {
      return requireNonNull(HostBatch.transform(Arrays.asList(tensors), name, this::leaf));
    }
    if (value instanceof TensorChunks chunks) {
      return join(name, chunks.chunks().stream().map(Internals::view).toList());
    }
    if (value instanceof Ragged ragged) {
      return ragged(name, Internals.chunk(ragged));
    }
    if (value instanceof Padded padded) {
      return padded(
          name,
          new PaddedRows(
              Internals.view(padded.values()),
              Internals.view(padded.mask()),
              Internals.view(padded.lengths())));
    }
    return value;
  }

  private Object column(Column column) {
    String name = column.name();
    ColumnRule rule = options.rule(name);
    if (column.type().form() == ColumnType.Form.OTHER) {
      String text = rule.text();
      if (text == null) {
        return NestedTensors.values(column, Internals::tensor);
      }
      masks.put(name, view(name, JavaArrays.of(column.present())));
      return Checks.allOf(name, column.values(), String.class).stream()
          .map(value -> Objects.requireNonNullElse(value, text))
          .toList();
    }
    if (rule.padding() != null) {
      return padded(name, column.pad(rule.padding(), rule.fill()));
    }
    if (rule.form() == ColumnRule.Form.ROWS) {
      RaggedChunk rows = column.concatenate(rule.fill());
      List<@Nullable TensorView> views = new ArrayList<>();
      for (int row = 0; row < rows.rows(); row++) {
        TensorView tensor = rows.value(0, row);
        views.add(tensor == null ? null : view(name, tensor));
      }
      return views;
    }
    if (rule.fill() != null) {
      masks.put(name, view(name, JavaArrays.of(column.present())));
    }
    if (rule.form() == ColumnRule.Form.RAGGED
        || (rule.form() == ColumnRule.Form.BY_KIND && column.type().isRagged())) {
      return ragged(
          name,
          rule.fill() == null ? column.concatenateWithoutNulls() : column.concatenate(rule.fill()));
    }
    TensorView stacked = view(name, column.stack(rule.fill()));
    ImageProgram steps = raw.get(name);
    return steps == null
        ? stacked
        : new HostBatch.RawImages(stacked, steps, target.accept(name, steps.dtype()));
  }

  private HostBatch.StagedRagged ragged(String name, RaggedChunk rows) {
    RowShapes shapes = rows.shapes();
    return new HostBatch.StagedRagged(
        view(name, rows.values()),
        view(name, shapes.offsets(rows.rows() + 1, arena)),
        view(name, shapes.shapes(rows.rank(), arena)),
        shapes,
        rows.rank());
  }

  private PaddedRows padded(String name, PaddedRows rows) {
    return new PaddedRows(
        view(name, rows.values()), view(name, rows.mask()), view(name, rows.lengths()));
  }

  private TensorView join(String name, List<TensorView> chunks) {
    TensorView first = chunks.get(0);
    int rows = Math.toIntExact(chunks.stream().mapToLong(chunk -> chunk.shape()[0]).sum());
    int[] shape = Shapes.prepend(rows, Shapes.tail(first.shape()));
    return view(name, Gather.join(chunks, target.accept(name, first.dtype()), shape, arena));
  }

  private TensorView view(String name, TensorView view) {
    TensorView staged = arena.adopt(view, target.accept(name, view.dtype()));
    bytes += staged.byteSize();
    return staged;
  }
}
