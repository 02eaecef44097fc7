package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import java.io.Serial;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** The shape of each row of a ragged column, and where its elements start. Rows are only added. */
public final class RowShapes implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private final int[] offsets;
  private final int[] dimOffsets;
  private final boolean[] nulls;
  private int[] dims;
  private int rows;
  private int minRank = Shapes.MAX_RANK;
  private int maxRank;

  public RowShapes(int capacity) {
    offsets = new int[capacity + 1];
    dimOffsets = new int[capacity + 1];
    nulls = new boolean[capacity];
    dims = new int[capacity];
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
  public View offsets(int count) {
    View view = View.allocate(DType.INT64, count);
    for (int row = 0; row < count; row++) {
      view.buffer().putLong(row * Long.BYTES, offsets[row]);
    }
    return view;
  }

  /** Returns int64[rows, rank], with -1 for each axis that a row lacks. */
  public View shapes(int rank) {
    View view = View.allocate(DType.INT64, rows, rank);
    ByteBuffer out = view.bytes();
    for (int row = 0; row < rows; row++) {
      for (int axis = 0; axis < rank; axis++) {
        out.putLong(axis < rank(row) ? dim(row, axis) : -1);
      }
    }
    return view;
  }
}
