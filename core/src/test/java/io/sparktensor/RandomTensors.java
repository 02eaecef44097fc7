package io.sparktensor;

import java.util.Arrays;
import java.util.SplittableRandom;

/** Seeded tensors of small whole numbers, which every dtype holds exactly. */
public final class RandomTensors {
  private RandomTensors() {}

  public static Tensor any(DType dtype, SplittableRandom random) {
    return of(dtype, random, random.ints(random.nextInt(4), 0, 5).toArray());
  }

  public static Tensor of(DType dtype, SplittableRandom random, int... shape) {
    int size = Arrays.stream(shape).reduce(1, (a, b) -> a * b);
    return Tensor.of(random.ints(size, 0, dtype == DType.BOOL ? 2 : 11).toArray())
        .cast(dtype)
        .reshape(shape);
  }

  /** Returns the index of the element at a row-major position. */
  public static int[] index(int position, int[] shape) {
    int[] index = new int[shape.length];
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      index[axis] = position % shape[axis];
      position /= shape[axis];
    }
    return index;
  }
}
