package io.sparktensor.internal.tensor;

import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** NumPy's ways to change a tensor's shape. A negative axis counts from the end. */
public final class Rearrange {
  private Rearrange() {}

  /** Returns an axis counted from 0, among {@code rank} of them. */
  public static int axis(int axis, int rank, TensorView of) {
    if (axis < -rank || axis >= rank) {
      throw new TensorException(
          "There is no axis %d for %s. Count axes from 0, or back from -1.".formatted(axis, of));
    }
    return axis < 0 ? axis + rank : axis;
  }

  public static TensorView flatten(TensorView view) {
    return view.reshape(new int[] {view.size()});
  }

  /** With no axes, reverses them. */
  public static TensorView transpose(TensorView view, int @Nullable [] axes) {
    int rank = view.rank();
    return view.permute(
        axes == null
            ? IntStream.range(0, rank).map(i -> rank - 1 - i).toArray()
            : Arrays.stream(axes).map(each -> axis(each, rank, view)).toArray());
  }

  public static TensorView moveAxis(TensorView view, int from, int to) {
    List<Integer> axes = new ArrayList<>(IntStream.range(0, view.rank()).boxed().toList());
    axes.add(to, axes.remove(from));
    return view.permute(axes.stream().mapToInt(Integer::intValue).toArray());
  }

  /** With no axis, removes all of length 1. */
  public static TensorView squeeze(TensorView view, @Nullable Integer axis) {
    if (axis == null) {
      return view.reshape(Arrays.stream(view.shape()).filter(length -> length != 1).toArray());
    }
    int at = axis(axis, view.rank(), view);
    if (view.shape()[at] != 1) {
      throw new TensorException(
          "Axis %d of %s is not of length 1. Squeeze another, or slice it first."
              .formatted(axis, view));
    }
    return moveAxis(view, at, 0).at(0);
  }

  public static TensorView unsqueeze(TensorView view, int axis) {
    return moveAxis(
        view.reshape(Shapes.prepend(1, view.shape())), 0, axis(axis, view.rank() + 1, view));
  }

  public static TensorView stack(List<TensorView> views, int axis) {
    return concat(views.stream().map(view -> unsqueeze(view, axis)).toList(), axis);
  }

  public static TensorView concat(List<TensorView> views, int axis) {
    TensorView first = views.get(0);
    int at = axis(axis, first.rank(), first);
    int[] pattern = first.shape().clone();
    pattern[at] = TensorSpec.ANY;
    for (TensorView view : views) {
      if (!Shapes.matches(pattern, view.shape())) {
        throw new TensorException(
            "Cannot join %s and %s on axis %d. Their other axes must agree; pad or reshape one."
                .formatted(first, view, axis));
      }
    }
    List<TensorView> parts = views.stream().map(view -> moveAxis(view, at, 0)).toList();
    long length = parts.stream().mapToLong(part -> part.shape()[0]).sum();
    int[] shape =
        Shapes.prepend(
            (int) Math.min(length, Integer.MAX_VALUE), Shapes.tail(parts.get(0).shape()));
    TensorView joined =
        TensorView.allocate(
            Arithmetic.promote(views.stream().map(TensorView::dtype).toList()), shape);
    int done = 0;
    for (TensorView part : parts) {
      TensorView converted = Cast.of(part, joined.dtype());
      converted.copyTo(joined.buffer(), done);
      done += converted.byteSize();
    }
    return moveAxis(joined, 0, at);
  }

  /**
   * {@code widths} has what to add before and after each axis in turn, or one such pair for all.
   */
  public static TensorView pad(TensorView view, int[] widths, Number fill) {
    int rank = view.rank();
    if ((widths.length != 2 && widths.length != 2 * rank)
        || Arrays.stream(widths).anyMatch(width -> width < 0)) {
      throw new TensorException(
          "Cannot pad %s by %s. Give two widths of 0 or more, for all axes or for each."
              .formatted(view, Arrays.toString(widths)));
    }
    TensorView scalar = Cast.scalar(fill, view.dtype());
    TensorView padded = view;
    for (int axis = 0; axis < rank; axis++) {
      int[] before = padded.shape().clone();
      int[] after = padded.shape().clone();
      before[axis] = widths[2 * axis % widths.length];
      after[axis] = widths[(2 * axis + 1) % widths.length];
      if (before[axis] > 0 || after[axis] > 0) {
        padded = concat(List.of(scalar.broadcast(before), padded, scalar.broadcast(after)), axis);
      }
    }
    return padded;
  }
}
