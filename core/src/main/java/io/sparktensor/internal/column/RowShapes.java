package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.Serial;
import java.io.Serializable;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** The shape of each row of a ragged column, and where its elements start. Rows are only added. */
public final class RowShapes implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private final int[] offsets;
  private final int[] dimOffsets;
  private final boolean[] nulls;
  private int[] dims;
  private int rows;
  private int minRank = TensorSpec.MAX_RANK;
  private int maxRank;

  public RowShapes(int capacity) {
    offsets = new int[capacity + 1];
    dimOffsets = new int[capacity + 1];
    nulls = new boolean[capacity];
    dims = new int[capacity];
  }

  /** Returns rows of these sizes, whose shapes are a pattern with one ANY at most. */
  static RowShapes of(int[] pattern, int[] sizes) {
    RowShapes shapes = new RowShapes(sizes.length);
    int[] dims = pattern.clone();
    if (pattern.length != 1) {
      for (int size : sizes) {
        shapes.add(dims, Shapes.complete(pattern, size, dims), size);
      }
      return shapes;
    }
    long end = 0;
    for (int row = 0; row < sizes.length; row++) {
      end += sizes[row];
      shapes.offsets[row + 1] = (int) end;
      shapes.dimOffsets[row + 1] = row + 1;
    }
    if (end > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A ragged batch of " + sizes.length + " rows");
    }
    shapes.dims = sizes;
    shapes.rows = sizes.length;
    shapes.minRank = 1;
    shapes.maxRank = 1;
    return shapes;
  }

  public void add(int[] rowDims, int rank, int size) {
    if (size > Shapes.MAX_BYTES - offsets[rows]) {
      throw Shapes.tooLarge("A ragged batch of " + nulls.length + " rows");
    }
    int at = dimOffsets[rows];
    if (at + rank > dims.length) {
      dims = Arrays.copyOf(dims, 2 * (at + rank));
    }
    System.arraycopy(rowDims, 0, dims, at, rank);
    minRank = Math.min(minRank, rank);
    maxRank = Math.max(maxRank, rank);
    offsets[rows + 1] = offsets[rows] + size;
    dimOffsets[++rows] = at + rank;
  }

  public void addNull() {
    nulls[rows] = true;
    offsets[rows + 1] = offsets[rows];
    dimOffsets[rows + 1] = dimOffsets[rows];
    rows++;
  }

  public int rows() {
    return rows;
  }

  public boolean isNull(int row) {
    return nulls[row];
  }

  /** Returns the first element of a row; for {@code rows()}, the number of elements. */
  public int offset(int row) {
    return offsets[row];
  }

  public int rank(int row) {
    return dimOffsets[row + 1] - dimOffsets[row];
  }

  public int dim(int row, int axis) {
    return dims[dimOffsets[row] + axis];
  }

  public int[] shape(int row) {
    return Arrays.copyOfRange(dims, dimOffsets[row], dimOffsets[row + 1]);
  }

  /** Returns the first row after this one that has another shape. Null rows are alike. */
  public int endOfAlike(int row) {
    int rank = rank(row);
    int end = row + 1;
    while (end < rows && nulls[end] == nulls[row] && rank(end) == rank) {
      end++;
      for (int at = dimOffsets[end - 1]; at < dimOffsets[end]; at++) {
        if (dims[at] != dims[at - rank]) {
          return end - 1;
        }
      }
    }
    return end;
  }

  /**
   * Returns the rows' common shape, with ANY for the first axis. Returns null if they differ in
   * another axis, or if a row is null.
   */
  public int @Nullable [] pattern() {
    if (minRank != maxRank || maxRank == 0 || dimOffsets[rows] != rows * maxRank) {
      return null;
    }
    int[] pattern = shape(0);
    for (int axis = 1; axis < maxRank; axis++) {
      for (int row = 1; row < rows; row++) {
        if (dims[row * maxRank + axis] != pattern[axis]) {
          return null;
        }
      }
    }
    pattern[0] = TensorSpec.ANY;
    return pattern;
  }

  public boolean isAllNull() {
    return minRank > maxRank;
  }

  public boolean hasMixedRanks() {
    return minRank < maxRank;
  }

  public int maxRank() {
    return maxRank;
  }

  /** Returns the first {@code count} offsets as int64. */
  public TensorView offsets(int count) {
    return offsets(count, BatchArena.HEAP);
  }

  public TensorView offsets(int count, BatchArena arena) {
    long[] wide = new long[count];
    for (int row = 0; row < count; row++) {
      wide[row] = offsets[row];
    }
    return filled(arena.allocate(DType.INT64, count), wide);
  }

  /** Returns int64[rows, rank], with -1 for each axis that a row lacks. */
  public TensorView shapes(int rank) {
    return shapes(rank, BatchArena.HEAP);
  }

  public TensorView shapes(int rank, BatchArena arena) {
    TensorView view = arena.allocate(DType.INT64, rows, rank);
    long[] wide = new long[view.size()];
    for (int row = 0; row < rows; row++) {
      for (int axis = 0; axis < rank; axis++) {
        wide[row * rank + axis] = axis < rank(row) ? dim(row, axis) : -1;
      }
    }
    return filled(view, wide);
  }

  private static TensorView filled(TensorView view, long[] values) {
    view.bytes().asLongBuffer().put(values);
    return view;
  }
}
