package io.sparktensor.internal.column;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import org.jspecify.annotations.Nullable;

/** One column of some rows, all of which are {@link Packed} alike. */
final class PackedRows {
  private final Selection rows;
  private final int column;
  private final Packed first;

  // Where each row lies in its chunk, in bytes.
  private final int[] starts;
  private final int[] lengths;

  private int shortest;
  private int longest;

  private PackedRows(Selection rows, int column, Packed first) {
    this.rows = rows;
    this.column = column;
    this.first = first;
    this.starts = new int[rows.size()];
    this.lengths = new int[rows.size()];
  }

  /** Returns null if the rows are not. */
  static @Nullable PackedRows of(Selection rows, int column) {
    Packed first = rows.size() == 0 ? null : rows.chunk(0).packed(column);
    if (first == null) {
      return null;
    }
    PackedRows found = new PackedRows(rows, column, first);
    for (int i = 0; i < rows.size(); i++) {
      Packed packed = rows.chunk(i).packed(column);
      if (packed == null || packed.shape() != first.shape()) {
        return null;
      }
      found.starts[i] = packed.start(rows.row(i));
      found.lengths[i] = packed.start(rows.row(i) + 1) - found.starts[i];
    }
    for (int i = 1; first.offsets() != null && i < rows.size(); i++) {
      found.shortest = found.lengths[i] < found.lengths[found.shortest] ? i : found.shortest;
      found.longest = found.lengths[i] > found.lengths[found.longest] ? i : found.longest;
    }
    return found;
  }

  /** Returns some rows such that, if those fit a spec, all do. */
  int[] telling() {
    return shortest == longest ? new int[] {0} : new int[] {0, shortest, longest};
  }

  RowShapes shapes() {
    RowShapes shapes = new RowShapes(lengths.length);
    int[] dims = first.shape().clone();
    int shift = Integer.numberOfTrailingZeros(first.dtype().bytes());
    for (int length : lengths) {
      int size = length >>> shift;
      shapes.add(dims, Shapes.complete(first.shape(), size, dims), size);
    }
    return shapes;
  }

  /**
   * Returns the rows where they lie, or null unless that is one stretch that the scope can hold.
   */
  @Nullable View borrow(Scope scope, DType dtype, int[] shape) {
    return first.pooled() == null
            || dtype != first.dtype()
            || rows.run(0, rows.size()) < rows.size()
        ? null
        : scope.borrow(first.pooled(), dtype, starts[0], shape);
  }

  Gather gather() {
    Gather gather = new Gather(starts.length);
    int shift = Integer.numberOfTrailingZeros(first.dtype().bytes());
    long done = 0;
    int at = 0;
    while (at < starts.length) {
      int last = at + rows.run(at, starts.length) - 1;
      int count = (starts[last] + lengths[last] - starts[at]) >>> shift;
      gather.add(
          requireNonNull(rows.chunk(at).packed(column)).data(),
          first.dtype(),
          starts[at],
          count,
          done);
      done += count;
      at = last + 1;
    }
    return gather;
  }
}
