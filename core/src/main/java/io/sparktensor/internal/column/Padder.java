package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.Padding;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Gathers ragged rows straight into a padded tensor, and builds its mask. */
final class Padder {
  private static final TensorView FALSE = Cast.scalar(0, DType.BOOL);
  private static final TensorView TRUE = Cast.scalar(1, DType.BOOL);

  private final ColumnCollator collator;
  private final Padding padding;
  private final @Nullable Number nullFill;
  private final RowShapes shapes;
  private final int rank;
  private final int[] axes;

  /** Receives a range of a row's elements that is contiguous in the padded row too. */
  private interface Run {
    void accept(int from, long to, int count);
  }

  Padder(ColumnCollator collator, Padding padding, @Nullable Number nullFill) {
    this.nullFill = nullFill;
    this.collator = collator;
    this.padding = padding;
    this.shapes = collator.readShapes(nullFill, null);
    this.rank = collator.check().rankOf(shapes);
    this.axes = padding.axes().orElseGet(() -> IntStream.range(0, rank).toArray());
    if (shapes.hasMixedRanks()) {
      throw refusal("its rows differ in rank. Reshape them to " + rank + " axes first");
    }
    if (axes.length > 0 && axes[axes.length - 1] >= rank) {
      throw refusal(
          "its rows have %d axes, and the padding names %s. Count a row's axes from 0"
              .formatted(rank, Arrays.toString(axes)));
    }
  }

  PaddedRows pad() {
    int[] shape = paddedShape();
    collator.checkBatchBytes(shape);
    int rowSize = Shapes.size(DType.BOOL, shape);
    Gather gather = new Gather(shapes.rows());
    collator.walk(
        nullFill,
        false,
        (first, count, pointer) -> {
          for (int i = 0; pointer != null && i < count; i++) {
            int skip = i * pointer.size;
            runs(
                pointer.shape(),
                shape,
                (long) (first + i) * rowSize,
                (from, to, length) -> gather.add(pointer, skip + from, length, to));
          }
        });
    TensorView values = collator.run(gather, Shapes.prepend(shapes.rows(), shape), padding.fill());
    long[] lengths = new long[shapes.rows()];
    Arrays.setAll(
        lengths, row -> shapes.isNull(row) ? 0 : axes.length == 0 ? 1 : shapes.dim(row, axes[0]));
    return new PaddedRows(values, mask(onPaddedAxes(shape)), JavaArrays.of(lengths));
  }

  private int[] paddedShape() {
    int[] shape = new int[rank];
    int[] hint = collator.check().spec().shape().orElse(shape);
    for (int axis = 0; axis < rank; axis++) {
      int shortest = Integer.MAX_VALUE;
      int longest = shapes.isAllNull() ? Math.max(0, hint[axis]) : 0;
      for (int row = 0; row < shapes.rows(); row++) {
        if (!shapes.isNull(row)) {
          shortest = Math.min(shortest, shapes.dim(row, axis));
          longest = Math.max(longest, shapes.dim(row, axis));
        }
      }
      boolean padded = Arrays.binarySearch(axes, axis) >= 0;
      if (!padded && shortest < longest) {
        throw refusal(
            "axis %d has lengths from %d to %d, and is not among the padded axes %s. Add it"
                .formatted(axis, shortest, longest, Arrays.toString(axes)));
      }
      shape[axis] = padded ? padding.lengthFor(longest) : longest;
      if (shape[axis] < longest) {
        throw refusal(
            "a row has the length %d on axis %d, over the fixed length %d. Slice it first, or pad to more"
                .formatted(longest, axis, shape[axis]));
      }
    }
    return shape;
  }

  private TensorView mask(int[] shape) {
    TensorView mask = collator.arena().allocate(DType.BOOL, Shapes.prepend(shapes.rows(), shape));
    FALSE.repeatInto(mask.buffer(), mask.offset(), mask.size());
    int rowSize = Shapes.size(DType.BOOL, shape);
    for (int row = 0; row < shapes.rows(); row++) {
      if (!shapes.isNull(row)) {
        runs(
            onPaddedAxes(shapes.shape(row)),
            shape,
            (long) row * rowSize,
            (from, to, count) -> TRUE.repeatInto(mask.buffer(), mask.offset() + (int) to, count));
      }
    }
    return mask;
  }

  private int[] onPaddedAxes(int[] shape) {
    int[] some = new int[axes.length];
    Arrays.setAll(some, i -> shape[axes[i]]);
    return some;
  }

  /** Lists the stretches of a row of shape {@code row} inside one of shape {@code padded}. */
  private void runs(int[] row, int[] padded, long start, Run run) {
    int last = row.length - 1;
    int inner = 1;
    while (last > 0 && row[last] == padded[last]) {
      inner *= row[last--];
    }
    int length = last < 0 ? 1 : row[last] * inner;
    int size = Shapes.size(DType.BOOL, row);
    for (int from = 0; from < size; from += length) {
      long to = start;
      long stride = inner;
      int rest = from / length;
      for (int axis = last; axis >= 0; axis--) {
        int position = axis == last ? 0 : rest % row[axis];
        rest = axis == last ? rest : rest / row[axis];
        to += stride * (position + (padding.isLeft() ? padded[axis] - row[axis] : 0));
        stride *= padded[axis];
      }
      run.accept(from, to, length);
    }
  }

  private TensorException refusal(String problem) {
    return new TensorException(
        "Cannot pad column \"" + collator.check().type().name() + "\": " + problem + ".");
  }
}
