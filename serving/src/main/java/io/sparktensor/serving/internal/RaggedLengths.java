package io.sparktensor.serving.internal;

import static java.util.Objects.requireNonNull;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.Padding;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.column.PaddedRows;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Rows of different lengths. The protocol has one shape for each tensor, so they travel padded,
 * with a second tensor {@code NAME.lengths}.
 */
final class RaggedLengths {
  private static final String SUFFIX = ".lengths";

  private RaggedLengths() {}

  private static Stream<Port> of(Port port, boolean varies) {
    return varies ? Stream.of(new Port(port.name() + SUFFIX, "int64", List.of())) : Stream.empty();
  }

  static boolean varies(Port input) {
    return input.shape().indexOf(TensorSpec.ANY) == 0;
  }

  /** Returns the model's inputs, and the optional lengths of those that vary. */
  static List<Port> inputs(SavedModel model) {
    return model.inputs().stream()
        .flatMap(port -> Stream.concat(Stream.of(port), of(port, varies(port))))
        .toList();
  }

  static List<Port> outputs(SavedModel model) {
    return model.outputs().stream()
        .flatMap(
            port -> Stream.concat(Stream.of(port), of(port, port.shape().contains(TensorSpec.ANY))))
        .toList();
  }

  /** Returns the model's inputs, each cut to any lengths that came with it. */
  static List<Column> cut(SavedModel model, BatchColumns given) {
    List<Column> columns = new ArrayList<>();
    for (Port port : model.inputs()) {
      Column column = given.column(port.name());
      boolean has = varies(port) && given.names().contains(port.name() + SUFFIX);
      columns.add(has ? cut(port, column, given.column(port.name() + SUFFIX).values()) : column);
    }
    return columns;
  }

  private static Column cut(Port port, Column padded, List<@Nullable Object> lengths) {
    List<Object> rows = new ArrayList<>();
    for (Object row : padded.values()) {
      int most =
          row instanceof TensorView view ? view.shape()[0] : ((List<?>) requireNonNull(row)).size();
      long length = lengths.get(rows.size()) instanceof Long own ? own : -1;
      RequestException.unless(
          length >= 0 && length <= most,
          "Input \"%s\": The length of row %s is %s. Send one from 0 to %s.",
          port.name() + SUFFIX,
          rows.size(),
          String.valueOf(lengths.get(rows.size())),
          most);
      rows.add(
          row instanceof TensorView view
              ? view.slice(0, 0, (int) length)
              : ((List<?>) row).subList(0, (int) length));
    }
    return Column.of(padded.type(), new ObjectChunk(rows));
  }

  /** Pads the outputs that vary with zeros, and adds the lengths of their first such axis. */
  static Batch padded(SavedModel model, Batch results) {
    BatchColumns all = Internals.columns(results);
    for (Port port : model.outputs()) {
      int[] axes =
          IntStream.range(0, port.shape().size()).filter(i -> port.shape().get(i) < 0).toArray();
      if (axes.length > 0) {
        PaddedRows rows = all.column(port.name()).pad(Padding.with(0).onAxes(axes), null);
        all =
            all.with(port.name(), rows.values(), null)
                .with(port.name() + SUFFIX, rows.lengths(), null);
      }
    }
    return Internals.batch(all);
  }
}
