package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * A reusable pointer to the elements of one or more equally shaped rows. Collation fills one for
 * every row, so it is mutable and allocates nothing.
 */
public final class RowPointer {
  private static final ByteBuffer NOWHERE = TensorView.wrap(new byte[0]);

  public final int[] dims = new int[TensorSpec.MAX_RANK];
  public int rank;
  public DType dtype = DType.BOOL;
  public ByteBuffer buffer = NOWHERE;
  public int offset;
  public Lease lease = Lease.FOREVER;

  /** The number of elements in one row. */
  public int size;

  /** How many rows of this shape lie back to back from here. */
  public int rows;

  /** Points at one row whose shape is already in {@link #dims} and {@link #rank}. */
  public void point(DType dtype, ByteBuffer buffer, int offset, int size) {
    this.dtype = dtype;
    this.buffer = buffer;
    this.offset = offset;
    this.size = size;
    this.rows = 1;
    this.lease = Lease.FOREVER;
  }

  /** Points at a whole tensor as one row. */
  public void point(TensorView row) {
    TensorView packed = row.packed();
    rank = packed.rank();
    System.arraycopy(packed.shape(), 0, dims, 0, rank);
    point(packed.dtype(), packed.buffer(), packed.offset(), packed.size());
    lease = packed.lease();
  }

  public int[] shape() {
    return Arrays.copyOf(dims, rank);
  }

  /** Returns the first row, sharing its memory. */
  public TensorView view() {
    return new TensorView(dtype, shape(), buffer, offset, lease);
  }

  @Override
  public String toString() {
    return dtype + Shapes.format(shape());
  }
}
