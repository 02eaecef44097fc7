package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.tensor.Shapes;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Maps each element of a row to its statistic: its own, or that of its channel.
 *
 * @param axis the axis of the channels, which may count from the end; null for one statistic per
 *     element
 * @param shape the shape of a row or, with an axis, the number of channels alone
 */
public record StatisticLayout(@Nullable Integer axis, List<Integer> shape) implements Serializable {
  /** One statistic for a plain number, or for all elements of a row. */
  public static final StatisticLayout SCALAR = new StatisticLayout(null, List.of());

  static StatisticLayout of(@Nullable Integer axis, int[] row, String column) {
    return new StatisticLayout(
        axis,
        axis == null
            ? Arrays.stream(row).boxed().toList()
            : List.of(row[counted(axis, row, column)]));
  }

  int size() {
    return shape.stream().reduce(1, Math::multiplyExact);
  }

  int[] lengths() {
    return shape.stream().mapToInt(Integer::intValue).toArray();
  }

  interface Visitor {
    void visit(int element, int statistic);
  }

  /** Receives the elements of some whole rows, and how many neighbours share a statistic. */
  interface SpanVisitor {
    void visit(int start, int end, int run);
  }

  /** Visits each element of the rows that are not null, and refuses a row of another layout. */
  void forEach(NumericColumn column, Visitor visitor) {
    int size = size();
    forEachSpan(
        column.shapes,
        column.type.name(),
        (start, end, run) -> {
          for (int at = start, statistic = 0;
              at < end;
              statistic = statistic + 1 == size ? 0 : statistic + 1) {
            for (int i = 0; i < run; i++) {
              visitor.visit(at++, statistic);
            }
          }
        });
  }

  /** Visits neighbouring rows of one shape together, and refuses a row of another layout. */
  void forEachSpan(RowShapes shapes, String column, SpanVisitor visitor) {
    int row = 0;
    while (row < shapes.rows()) {
      int end = shapes.endOfAlike(row);
      if (!shapes.isNull(row)) {
        visitor.visit(shapes.offset(row), shapes.offset(end), run(shapes.shape(row), column));
      }
      row = end;
    }
  }

  /** Returns how many neighbouring elements share a statistic. */
  private int run(int[] row, String column) {
    if (!of(axis, row, column).equals(this)) {
      throw new TensorException(
          "Column \"%s\" has a row of the shape %s, and its statistics are for %s. Give the rows one shape, or use an axis of channels that they share."
              .formatted(
                  column,
                  Shapes.format(row),
                  axis == null ? Shapes.format(lengths()) : size() + " channels on axis " + axis));
    }
    int run = 1;
    for (int i = axis == null ? row.length : counted(axis, row, column) + 1; i < row.length; i++) {
      run = Math.multiplyExact(run, row[i]);
    }
    return run;
  }

  private static int counted(int axis, int[] row, String column) {
    if (axis < -row.length || axis >= row.length) {
      throw new TensorException(
          "Column \"%s\" has a row of the shape %s, with no axis %d. Count a row's axes from 0, or back from -1."
              .formatted(column, Shapes.format(row), axis));
    }
    return Math.floorMod(axis, row.length);
  }
}
