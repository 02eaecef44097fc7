package io.sparktensor.internal.tensor;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Copies between tensors and Java's primitive arrays. */
public final class JavaArrays {
  private static final Map<Class<?>, DType> DTYPES =
      Map.of(
          boolean.class,
          DType.BOOL,
          byte.class,
          DType.INT8,
          short.class,
          DType.INT16,
          int.class,
          DType.INT32,
          long.class,
          DType.INT64,
          float.class,
          DType.FLOAT32,
          double.class,
          DType.FLOAT64);

  private JavaArrays() {}

  static @Nullable DType dtypeOf(Class<?> primitive) {
    return DTYPES.get(primitive);
  }

  /** Allocates a cell of {@code size} elements in a shape; no lengths mean one axis. */
  public static TensorView allocate(DType dtype, int size, int[] shape) {
    return Cells.allocate(
        dtype, shape.length == 0 ? new int[] {size} : Shapes.resolve(dtype, shape, size));
  }

  /** Copies a primitive array of any depth, such as a {@code float[][]}. */
  public static TensorView fromNested(Object array) {
    Class<?> element = array.getClass();
    int rank = 0;
    while (element.isArray()) {
      element = element.getComponentType();
      rank++;
    }
    DType dtype = dtypeOf(element);
    if (dtype == null) {
      throw new TensorException(
          "Cannot make a tensor of a %s. Give an array of primitives, such as a float[][]."
              .formatted(array.getClass().getTypeName()));
    }
    int[] shape = new int[rank];
    Object first = array;
    for (int axis = 0; axis < rank && first != null; axis++) {
      shape[axis] = Array.getLength(first);
      first = shape[axis] == 0 ? null : Array.get(first, 0);
    }
    TensorView view = Cells.allocate(dtype, shape);
    putNested(array, shape, 0, view.bytes());
    return view;
  }

  /** Copies a one-dimensional primitive array. */
  public static TensorView of(Object array) {
    return fromFlat(array, new int[0]);
  }

  /** Copies a one-dimensional primitive array into a shape. */
  public static TensorView fromFlat(Object array, int[] shape) {
    TensorView view =
        allocate(
            requireNonNull(dtypeOf(array.getClass().getComponentType())),
            Array.getLength(array),
            shape);
    put(array, view.bytes());
    return view;
  }

  /** Copies every element into a new array of a primitive that holds the dtype exactly. */
  public static <A> A toFlat(TensorView view, Class<A> arrayType) {
    DType dtype = requireNonNull(dtypeOf(arrayType.getComponentType()));
    if (!view.dtype().fitsIn(dtype)) {
      throw new TensorException(
          "A %s cannot hold every %s value. Call cast(DType.%s) first, or use a wider array."
              .formatted(arrayType.getTypeName(), view.dtype(), dtype.name()));
    }
    Object array = Array.newInstance(arrayType.getComponentType(), view.size());
    return arrayType.cast(Cast.of(view, dtype).read(in -> get(in, array)));
  }

  /** Copies every element as a double. Integers beyond 2^53 are rounded. */
  public static double[] toDoubles(TensorView view) {
    return toFlat(Cast.of(view, DType.FLOAT64), double[].class);
  }

  /** Copies every element of an integer dtype as a long; a uint64 as its bits. */
  static long[] toLongs(TensorView view) {
    long[] values = new long[view.size()];
    return view.read(
        in -> {
          KernelBuffers.read(view.dtype(), in, 0, values, values.length);
          return values;
        });
  }

  private static void putNested(@Nullable Object array, int[] shape, int axis, ByteBuffer out) {
    if (array == null || Array.getLength(array) != shape[axis]) {
      throw new TensorException(
          "The array is not rectangular: axis %d has the length %d in one place and %s in another. Pad it, or make one tensor per row."
              .formatted(axis, shape[axis], array == null ? "null" : Array.getLength(array)));
    }
    if (array instanceof Object[] rows) {
      for (Object row : rows) {
        putNested(row, shape, axis + 1, out);
      }
    } else {
      int width = requireNonNull(dtypeOf(array.getClass().getComponentType())).bytes();
      put(array, out.slice().order(ByteOrder.LITTLE_ENDIAN));
      out.position(out.position() + shape[axis] * width);
    }
  }

  private static void put(Object array, ByteBuffer out) {
    if (array instanceof boolean[] values) {
      for (boolean value : values) {
        out.put((byte) (value ? 1 : 0));
      }
    } else if (array instanceof byte[] values) {
      out.put(values);
    } else if (array instanceof short[] values) {
      out.asShortBuffer().put(values);
    } else if (array instanceof int[] values) {
      out.asIntBuffer().put(values);
    } else if (array instanceof long[] values) {
      out.asLongBuffer().put(values);
    } else if (array instanceof float[] values) {
      out.asFloatBuffer().put(values);
    } else {
      out.asDoubleBuffer().put((double[]) array);
    }
  }

  private static Object get(ByteBuffer in, Object array) {
    if (array instanceof boolean[] values) {
      for (int i = 0; i < values.length; i++) {
        values[i] = in.get(i) != 0;
      }
    } else if (array instanceof byte[] values) {
      in.get(values);
    } else if (array instanceof short[] values) {
      in.asShortBuffer().get(values);
    } else if (array instanceof int[] values) {
      in.asIntBuffer().get(values);
    } else if (array instanceof long[] values) {
      in.asLongBuffer().get(values);
    } else if (array instanceof float[] values) {
      in.asFloatBuffer().get(values);
    } else {
      in.asDoubleBuffer().get((double[]) array);
    }
    return array;
  }
}
