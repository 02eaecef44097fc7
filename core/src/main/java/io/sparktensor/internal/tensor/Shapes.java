package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import java.util.Arrays;
import java.util.StringJoiner;

/** Arithmetic on shapes, and the limits that every tensor obeys. */
public final class Shapes {

  /** The most bytes in a tensor: Java's largest array, less space for a cell's header. */
  public static final int MAX_BYTES = Integer.MAX_VALUE - 1023;

  private Shapes() {}

  /** Returns the number of elements, and refuses a shape that no tensor can have. */
  public static int size(DType dtype, int[] shape) {
    if (shape.length > TensorSpec.MAX_RANK) {
      throw new TensorException(
          "A tensor has at most %d axes, not %d. Merge some."
              .formatted(TensorSpec.MAX_RANK, shape.length));
    }
    // Empty axes are left out of the limit, so that no loop over the others is unbounded.
    long product = 1;
    boolean empty = false;
    for (int length : shape) {
      if (length < 0) {
        throw new TensorException(
            "The shape "
                + Arrays.toString(shape)
                + " has a negative length. Give lengths of 0 or more.");
      }
      empty |= length == 0;
      product *= Math.max(length, 1);
      if (product > MAX_BYTES / dtype.bytes()) {
        throw tooLarge(dtype + format(shape));
      }
    }
    return empty ? 0 : (int) product;
  }

  public static TensorException tooLarge(String what) {
    return new TensorException(
        what + " is over the limit of 2 GiB for one tensor. Use smaller batches, or split it.");
  }

  /** Returns text such as {@code [?,224,3]}. */
  public static String format(int[] shape) {
    StringJoiner text = new StringJoiner(",", "[", "]");
    for (int length : shape) {
      text.add(length == TensorSpec.ANY ? "?" : Integer.toString(length));
    }
    return text.toString();
  }

  /** Returns whether a shape fits a pattern, in which {@link TensorSpec#ANY} fits any length. */
  public static boolean matches(int[] pattern, int[] shape) {
    return matches(pattern, shape, shape.length);
  }

  /** Returns whether the first {@code rank} of {@code dims} fit a shape that may hold ANY. */
  public static boolean matches(int[] pattern, int[] dims, int rank) {
    if (pattern.length != rank) {
      return false;
    }
    for (int axis = 0; axis < rank; axis++) {
      if (pattern[axis] != dims[axis] && pattern[axis] != TensorSpec.ANY) {
        return false;
      }
    }
    return true;
  }

  /**
   * Writes the shape that has {@code size} elements and fits a pattern with at most one ANY into
   * {@code dims}, and returns its rank.
   */
  public static int complete(int[] pattern, int size, int[] dims) {
    int known = 1;
    int free = -1;
    for (int axis = 0; axis < pattern.length; axis++) {
      dims[axis] = pattern[axis];
      if (pattern[axis] == TensorSpec.ANY) {
        free = axis;
      } else {
        known *= pattern[axis];
      }
    }
    if (free >= 0) {
      dims[free] = known == 1 ? size : size / known;
    }
    return pattern.length;
  }

  public static int[] prepend(int length, int[] shape) {
    int[] longer = new int[shape.length + 1];
    longer[0] = length;
    System.arraycopy(shape, 0, longer, 1, shape.length);
    return longer;
  }

  public static int[] tail(int[] shape) {
    return Arrays.copyOfRange(shape, 1, shape.length);
  }

  /** Returns the distance in bytes between neighbours on each axis of row-major data. */
  static int[] strides(DType dtype, int[] shape) {
    int[] strides = new int[shape.length];
    int stride = dtype.bytes();
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      strides[axis] = stride;
      stride *= Math.max(shape[axis], 1);
    }
    return strides;
  }

  /** Returns {@code wanted} with its one -1, if any, replaced so that it holds {@code size}. */
  public static int[] resolve(DType dtype, int[] wanted, int size) {
    int[] shape = wanted.clone();
    int free = 0;
    while (free < shape.length && shape[free] != -1) {
      free++;
    }
    if (free < shape.length) {
      shape[free] = 1;
      int others = size(dtype, shape);
      shape[free] = others == 0 ? 0 : size / others;
    }
    if (size(dtype, shape) != size) {
      throw new TensorException(
          "Cannot arrange %d elements as %s. Give a shape whose lengths multiply to %d."
              .formatted(size, format(wanted), size));
    }
    return shape;
  }

  /** Returns the shape of an elementwise result, by NumPy's broadcasting rule. */
  static int[] broadcast(int[] left, int[] right) {
    int[] shape = new int[Math.max(left.length, right.length)];
    for (int back = 1; back <= shape.length; back++) {
      int a = back <= left.length ? left[left.length - back] : 1;
      int b = back <= right.length ? right[right.length - back] : 1;
      if (a != b && a != 1 && b != 1) {
        throw new TensorException(
            "Cannot broadcast %s with %s. Counted from the last axis, lengths must be equal or 1; reshape one of them."
                .formatted(format(left), format(right)));
      }
      shape[shape.length - back] = a == 1 ? b : a;
    }
    return shape;
  }
}
