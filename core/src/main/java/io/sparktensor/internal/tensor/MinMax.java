package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.PriorityQueue;
import org.jspecify.annotations.Nullable;

/** Kernels that pick elements by their order, exactly in every dtype. A NaN wins, as in NumPy. */
public enum MinMax {
  MIN,
  MAX;

  public TensorView of(TensorView view, @Nullable Integer axis) {
    AxisLines lines = AxisLines.of(view, axis);
    return lines.reduced(pick(lines, best(lines, 1), 1));
  }

  /** Returns int64 positions; of equal elements, the first. */
  public TensorView indexOf(TensorView view, @Nullable Integer axis) {
    AxisLines lines = AxisLines.of(view, axis);
    return lines.reduced(JavaArrays.of(best(lines, 1)));
  }

  /** Returns the {@code k} best along an axis, the best first, or else their int64 positions. */
  public TensorView top(TensorView view, int k, int axis, boolean positions) {
    AxisLines lines = AxisLines.of(view, axis);
    long[] best = best(lines, k);
    return lines.restored(positions ? JavaArrays.of(best) : pick(lines, best, k), k);
  }

  /** Returns the better of each two elements, with broadcasting and promotion. */
  public TensorView between(TensorView left, TensorView right) {
    int[] shape = Shapes.broadcast(left.shape(), right.shape());
    DType dtype = Arithmetic.promote(List.of(left.dtype(), right.dtype()));
    TensorView result = Cast.of(left, dtype).broadcast(shape).copy();
    TensorView other = Cast.of(right, dtype).broadcast(shape).copy();
    long[] own = keys(result);
    long[] others = keys(other);
    for (int i = 0; i < own.length; i++) {
      if (others[i] > own[i]) {
        result.buffer().put(i * dtype.bytes(), other.buffer(), i * dtype.bytes(), dtype.bytes());
      }
    }
    return result;
  }

  private long[] best(AxisLines lines, int k) {
    if (k < 0 || k > lines.length()) {
      throw new TensorException(
          "Cannot pick %d of the %d elements along an axis. Filter out tensors that are too short."
              .formatted(k, lines.length()));
    }
    long[] keys = keys(lines.packed());
    long[] best = new long[lines.count() * k];
    for (int line = 0; k > 0 && line < lines.count(); line++) {
      int start = line * lines.length();
      PriorityQueue<Integer> kept =
          new PriorityQueue<>(
              Comparator.<Integer>comparingLong(i -> keys[start + i])
                  .thenComparing(Comparator.reverseOrder()));
      long worst = Long.MIN_VALUE;
      for (int i = 0; i < lines.length(); i++) {
        if (i < k || keys[start + i] > worst) {
          kept.add(i);
          if (i >= k) {
            kept.remove();
          }
          worst = keys[start + kept.element()];
        }
      }
      for (int place = k - 1; place >= 0; place--) {
        best[line * k + place] = kept.remove();
      }
    }
    return best;
  }

  /** Returns a number for each element that is larger the better it is. */
  private long[] keys(TensorView view) {
    DType dtype = view.dtype();
    long flip = this == MIN ? -1 : 0;
    if (!dtype.isFloating()) {
      long sign = dtype == DType.UINT64 ? Long.MIN_VALUE : 0;
      return Arrays.stream(JavaArrays.toLongs(view)).map(value -> value ^ sign ^ flip).toArray();
    }
    return Arrays.stream(JavaArrays.toDoubles(view))
        .mapToLong(
            value -> {
              // Adding zero makes -0.0 equal to 0.0.
              long bits = Double.doubleToLongBits(value + 0.0);
              return Double.isNaN(value)
                  ? Long.MAX_VALUE
                  : (bits < 0 ? bits ^ Long.MAX_VALUE : bits) ^ flip;
            })
        .toArray();
  }

  private static TensorView pick(AxisLines lines, long[] positions, int perLine) {
    TensorView result = TensorView.allocate(lines.packed().dtype(), positions.length);
    int width = result.dtype().bytes();
    TensorView source = lines.packed();
    return source.read(
        in -> {
          for (int i = 0; i < positions.length; i++) {
            int element = i / perLine * lines.length() + (int) positions[i];
            result.buffer().put(i * width, in, element * width, width);
          }
          return result;
        });
  }
}
