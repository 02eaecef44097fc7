package io.sparktensor.internal.column;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A list of copies into one destination, each converted to its dtype on the way. Gaps between them
 * take a fill. Large destinations are split evenly over threads, whatever the sizes of the pieces.
 */
public final class Gather {
  /** Below this, waking another thread costs more than it saves. */
  private static final int PART_BYTES = 2 << 20;

  private final Set<Lease> leases = new HashSet<>();
  private ByteBuffer[] sources;
  private DType[] dtypes;
  private int[] offsets;
  private int[] counts;
  private long[] starts;
  private int pieces;

  Gather(int expectedPieces) {
    int capacity = Math.max(1, expectedPieces);
    sources = new ByteBuffer[capacity];
    dtypes = new DType[capacity];
    offsets = new int[capacity];
    counts = new int[capacity];
    starts = new long[capacity];
  }

  /** Copies views end to end into one of {@code shape}, which must hold exactly their elements. */
  public static TensorView join(
      List<TensorView> views, DType dtype, int[] shape, BatchArena arena) {
    Gather gather = new Gather(views.size());
    RowPointer pointer = new RowPointer();
    long start = 0;
    for (TensorView view : views) {
      pointer.point(view);
      gather.add(pointer, 0, view.size(), start);
      start += view.size();
    }
    return gather.run(dtype, shape, null, arena);
  }

  /** Adds {@code count} elements from element {@code skip} of a pointer. Starts must ascend. */
  void add(RowPointer pointer, int skip, int count, long start) {
    if (pointer.lease != Lease.FOREVER) {
      leases.add(pointer.lease);
    }
    add(pointer.buffer, pointer.dtype, pointer.offset + skip * pointer.dtype.bytes(), count, start);
  }

  /** Adds {@code count} elements of memory that needs no lease. */
  void add(ByteBuffer source, DType dtype, int offset, int count, long start) {
    if (count == 0) {
      return;
    }
    if (pieces == starts.length) {
      sources = Arrays.copyOf(sources, 2 * pieces);
      dtypes = Arrays.copyOf(dtypes, 2 * pieces);
      offsets = Arrays.copyOf(offsets, 2 * pieces);
      counts = Arrays.copyOf(counts, 2 * pieces);
      starts = Arrays.copyOf(starts, 2 * pieces);
    }
    sources[pieces] = source;
    dtypes[pieces] = dtype;
    offsets[pieces] = offset;
    counts[pieces] = count;
    starts[pieces++] = start;
  }

  TensorView run(DType dtype, int[] shape, @Nullable TensorView fill, BatchArena arena) {
    List<Lease> entered = new ArrayList<>();
    try {
      leases.add(arena.lease());
      for (Lease lease : leases) {
        lease.enter();
        entered.add(lease);
      }
      TensorView target = arena.allocate(dtype, shape);
      long size = target.size();
      int parts = Math.max(1, target.byteSize() / PART_BYTES);
      arena.parallel(
          parts,
          part ->
              copy(target, (int) (size * part / parts), (int) (size * (part + 1) / parts), fill));
      return target;
    } finally {
      entered.forEach(Lease::exit);
    }
  }

  private void copy(TensorView target, int from, int to, @Nullable TensorView fill) {
    Cast cast = new Cast(target.dtype());
    ByteBuffer out = target.bytes();
    int width = target.dtype().bytes();
    int found = Arrays.binarySearch(starts, 0, pieces, from);
    int at = from;
    for (int i = found >= 0 ? found : Math.max(0, -found - 2); i < pieces && starts[i] < to; i++) {
      int start = (int) starts[i];
      int end = Math.min(start + counts[i], to);
      if (start > at) {
        requireNonNull(fill).repeatInto(out, at * width, start - at);
        at = start;
      }
      if (end > at) {
        cast.convert(
            dtypes[i],
            sources[i],
            offsets[i] + (at - start) * dtypes[i].bytes(),
            out,
            at * width,
            end - at);
        at = end;
      }
    }
    if (at < to) {
      requireNonNull(fill).repeatInto(out, at * width, to - at);
    }
  }
}
