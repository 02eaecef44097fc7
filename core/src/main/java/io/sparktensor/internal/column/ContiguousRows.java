package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * The fast path of collation: selected rows whose chunks are all {@link ContiguousColumn}s of one
 * shape.
 */
final class ContiguousRows {
  /** For a longer row, the cost of a call is lost in that of the copy. */
  private static final int SHORT_ROW = 1024;

  private final RowSelection rows;
  private final ContiguousColumn first;

  /** Whether the rows lie end to end. */
  private final boolean isOneRange;

  // Where each piece lies, in bytes. Fixed rows that are neighbours are one piece; else each is
  // one.
  private final ByteBuffer[] sources;
  private final int[] starts;
  private final int[] lengths;

  private int shortest;
  private int longest;

  private ContiguousRows(RowSelection rows, ContiguousColumn first) {
    this.rows = rows;
    this.first = first;
    this.isOneRange = first.files() == null && rows.isOneRun();
    int pieces = first.offsets() == null && isOneRange ? 1 : rows.size();
    this.sources = new ByteBuffer[pieces];
    this.starts = new int[pieces];
    this.lengths = new int[pieces];
  }

  /** Returns null if some row's chunk is not contiguous, or has another shape. */
  static @Nullable ContiguousRows of(RowSelection rows, int column) {
    ContiguousColumn first = rows.size() == 0 ? null : rows.chunk(0).contiguous(column);
    if (first == null) {
      return null;
    }
    ContiguousRows found = new ContiguousRows(rows, first);
    int each = rows.size() / found.starts.length;
    for (int i = 0; i < found.starts.length; i++) {
      ContiguousColumn contiguous = rows.chunk(i).contiguous(column);
      if (contiguous == null || contiguous.shape() != first.shape()) {
        return null;
      }
      found.sources[i] = contiguous.source(rows.row(i));
      found.starts[i] = contiguous.start(rows.row(i));
      found.lengths[i] = contiguous.bytes(rows.row(i), each);
    }
    for (int i = 1; first.offsets() != null && i < rows.size(); i++) {
      found.shortest = found.lengths[i] < found.lengths[found.shortest] ? i : found.shortest;
      found.longest = found.lengths[i] > found.lengths[found.longest] ? i : found.longest;
    }
    return found;
  }

  /** Returns some rows such that, if those fit a spec, all do. */
  int[] rowsToCheck() {
    return shortest == longest ? new int[] {0} : new int[] {0, shortest, longest};
  }

  RowShapes shapes() {
    int[] sizes = new int[rows.size()];
    int shift = Integer.numberOfTrailingZeros(first.dtype().bytes());
    for (int i = 0; i < sizes.length; i++) {
      sizes[i] = (first.offsets() == null ? first.width() : lengths[i]) >>> shift;
    }
    return RowShapes.of(first.shape(), sizes);
  }

  /** Returns a view of the rows, or null unless they are one range that the arena may borrow. */
  @Nullable TensorView borrow(BatchArena arena, DType dtype, int[] shape) {
    if (dtype != first.dtype() || !isOneRange) {
      return null;
    }
    if (first.pooled() != null) {
      return arena.borrow(first.pooled(), dtype, starts[0], shape);
    }
    return arena.viewsRows()
        ? new TensorView(dtype, shape, first.data(), starts[0], arena.lease())
        : null;
  }

  /** Returns whether these are short rows from many places, to be copied as they are. */
  boolean areScattered(DType dtype) {
    return dtype == first.dtype() && lengths[longest] <= SHORT_ROW && !isOneRange;
  }

  /** Copies scattered rows, with none of the planning of a {@link Gather}. */
  void copyTo(TensorView target) {
    ByteBuffer out = target.buffer();
    int at = target.offset();
    if (first.offsets() == null && first.width() == Long.BYTES) {
      for (int i = 0; i < starts.length; i++) {
        out.putLong(at + i * Long.BYTES, sources[i].getLong(starts[i]));
      }
      return;
    }
    for (int i = 0; i < starts.length; i++) {
      out.put(at, sources[i], starts[i], lengths[i]);
      at += lengths[i];
    }
  }

  Gather gather() {
    int shift = Integer.numberOfTrailingZeros(first.dtype().bytes());
    int each = isOneRange ? starts.length : 1;
    Gather gather = new Gather(starts.length / each);
    long done = 0;
    for (int i = 0; i < starts.length; i += each) {
      int count = (starts[i + each - 1] + lengths[i + each - 1] - starts[i]) >>> shift;
      gather.add(sources[i], first.dtype(), starts[i], count, done);
      done += count;
    }
    return gather;
  }
}
