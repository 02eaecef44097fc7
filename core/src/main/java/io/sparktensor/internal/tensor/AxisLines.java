package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * A tensor seen as the lines that run along one axis, each packed, for kernels that work a line at
 * a time. With no axis, the whole tensor is one line.
 */
record AxisLines(TensorView packed, int count, int length, int axis) {
  static AxisLines of(TensorView view, @Nullable Integer axis) {
    TensorView source = axis == null ? Rearrange.flatten(view) : view;
    int last = source.rank() - 1;
    int at = Rearrange.axis(axis == null ? 0 : axis, last + 1, view);
    TensorView moved = Rearrange.moveAxis(source, at, last).packed();
    return new AxisLines(
        moved,
        Shapes.size(DType.BOOL, Arrays.copyOf(moved.shape(), last)),
        moved.shape()[last],
        at);
  }

  /** Reshapes one value per line to the tensor's shape without the axis. */
  TensorView reduced(TensorView values) {
    return values.reshape(Arrays.copyOf(packed.shape(), packed.rank() - 1));
  }

  /** Reshapes lines of {@code newLength} to a tensor, with their axis back in its place. */
  TensorView restored(TensorView values, int newLength) {
    int[] shape = packed.shape().clone();
    shape[shape.length - 1] = newLength;
    return Rearrange.moveAxis(values.reshape(shape), shape.length - 1, axis);
  }
}
