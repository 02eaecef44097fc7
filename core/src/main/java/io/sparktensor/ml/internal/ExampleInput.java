package io.sparktensor.ml.internal;

import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** The input of one trial run of a network: example rows, before and after padding. */
record ExampleInput(BatchColumns unpadded, Pad pad, BatchColumns padded) {
  private static final int MAX_ROWS = 4;

  /** A shorter row is not cut, since a network may need a minimum length. */
  private static final int MIN_LENGTH_TO_CUT = 8;

  /** An exporter takes a length of 1 for a constant, so a lone row comes twice. */
  private static ExampleInput of(BatchColumns rows, Pad pad) {
    BatchColumns several = rows.rows() == 1 ? rows.take(new int[2]) : rows;
    return new ExampleInput(several, pad, pad.apply(several));
  }

  /**
   * Returns the inputs of all trials. The first has the rows as they are. If a padded length is
   * free, a few rows follow one at a time, and then those rows together with more padding. No trial
   * is longer than the first, unless its rows are too short to cut.
   */
  static List<ExampleInput> all(BatchColumns rows, Pad pad) {
    ExampleInput first = of(rows, pad);
    if (pad.columns().stream().allMatch(each -> each.length() >= 0)) {
      return List.of(first);
    }
    IntStream real = IntStream.range(0, rows.rows());
    for (Pad.Padded each : pad.columns()) {
      real = real.filter(row -> rows.column(each.column()).view(row).size() > 0);
    }
    BatchColumns some = first.withShorterRows(rows.take(real.limit(MAX_ROWS).toArray()));
    List<ExampleInput> all = new ArrayList<>(List.of(first));
    for (int row = 0; row < some.rows(); row++) {
      all.add(of(some.take(new int[] {row}), pad));
    }
    List<Pad.Padded> further = new ArrayList<>();
    for (Pad.Padded each : pad.columns()) {
      int least = all.stream().mapToInt(trial -> trial.longest(each)).min().orElseThrow();
      int most = first.longest(each);
      int length = most > least ? most : each.padding().lengthFor(most + Math.max(2, most / 2));
      further.add(each.length() >= 0 ? each : each.toLength(length));
    }
    all.add(of(some.rows() == 0 ? rows : some, new Pad(further, List.of(), false)));
    return all;
  }

  /** Returns the axes of a row whose lengths are free. */
  IntStream axes(Pad.Padded column) {
    int rank = padded.column(column.column()).stack(null).shape().length - 1;
    return IntStream.range(0, column.length() < 0 ? rank : 0).filter(column::pads);
  }

  int length(String column, int axis) {
    return padded.column(column).stack(null).shape()[axis + 1];
  }

  /** Returns an output's rows, cut to their own lengths. */
  List<TensorView> rowsOf(String output, TensorView result, List<Pad.Cut> cuts) {
    return new Pad(pad.columns(), cuts, false).rowsOf(output, result, unpadded);
  }

  private int longest(Pad.Padded column) {
    return axes(column).map(axis -> length(column.column(), axis)).max().orElse(0);
  }

  /** Shortens each column whose rows all have one padded length. */
  private BatchColumns withShorterRows(BatchColumns rows) {
    BatchColumns result = rows;
    for (Pad.Padded each : pad.columns()) {
      if (new Pad(List.of(each), List.of(), false).groups(rows).size() > 1) {
        continue;
      }
      Column column = rows.column(each.column());
      List<TensorView> cut = new ArrayList<>();
      for (int i = 0; i < rows.rows(); i++) {
        TensorView row = column.view(i);
        for (int axis : axes(each).toArray()) {
          int own = row.shape()[axis];
          row = own < MIN_LENGTH_TO_CUT ? row : row.slice(axis, 0, own * 3 / 4);
        }
        cut.add(row.copy());
      }
      TensorSpec spec = TensorSpec.ragged(column.spec().dtype().orElseThrow());
      result = result.with(Column.ofTensors(each.column(), spec, cut));
    }
    return result;
  }
}
