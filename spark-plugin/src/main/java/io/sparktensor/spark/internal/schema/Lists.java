package io.sparktensor.spark.internal.schema;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.View;
import java.math.BigDecimal;
import java.nio.DoubleBuffer;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.jspecify.annotations.Nullable;

/** Reads Catalyst's arrays and MLlib's vectors as tensors, and writes tensors as those. */
public final class Lists {
  // The fields of a stored vector.
  private static final int KIND = 0;
  private static final int SIZE = 1;
  private static final int INDICES = 2;
  private static final int VALUES = 3;
  public static final byte DENSE = 1;

  private Lists() {}

  /**
   * Copies an array of any depth, or a vector.
   *
   * @param fill what a null inside it becomes; the result then has the fill's dtype
   */
  public static View read(Object value, DataType type, @Nullable View fill) {
    if (Schemas.isVector(type)) {
      return readVector((InternalRow) value);
    }
    int[] shape = new int[depth(type)];
    measure((ArrayData) value, shape, 0);
    DType own = requireNonNull(Schemas.elementDType(type));
    View result = Cells.allocate(fill == null ? own : fill.dtype(), shape);
    copy((ArrayData) value, own, result, 0, fill);
    return result;
  }

  /** Returns the number of nested arrays in a type; a vector counts as one. */
  public static int depth(DataType type) {
    return type instanceof ArrayType array
        ? 1 + depth(array.elementType())
        : Schemas.isVector(type) ? 1 : 0;
  }

  /** Returns one nested array per axis, or a plain value for rank 0. */
  public static Object write(View view) {
    int[] shape = view.shape();
    if (shape.length == 0) {
      Object value =
          view.lease().during(() -> Elements.box(view.dtype(), view.buffer(), view.offset()));
      return value instanceof BigDecimal wide ? Decimal.apply(wide, 20, 0) : value;
    }
    if (shape.length > 1 || view.dtype() == DType.UINT64) {
      Object[] parts = new Object[shape[0]];
      Arrays.setAll(parts, i -> write(view.at(i)));
      return new GenericArrayData(parts);
    }
    Tensor tensor = Faces.tensor(view);
    return switch (Elements.javaDType(view.dtype())) {
      case BOOL -> UnsafeArrayData.fromPrimitiveArray(tensor.toBooleanArray());
      case INT8 -> UnsafeArrayData.fromPrimitiveArray(tensor.toByteArray());
      case INT16 -> UnsafeArrayData.fromPrimitiveArray(tensor.toShortArray());
      case INT32 -> UnsafeArrayData.fromPrimitiveArray(tensor.toIntArray());
      case INT64 -> UnsafeArrayData.fromPrimitiveArray(tensor.toLongArray());
      case FLOAT32 -> UnsafeArrayData.fromPrimitiveArray(tensor.toFloatArray());
      default -> UnsafeArrayData.fromPrimitiveArray(tensor.toDoubleArray());
    };
  }

  public static InternalRow writeVector(double[] values) {
    GenericInternalRow vector = new GenericInternalRow(VALUES + 1);
    vector.setByte(KIND, DENSE);
    vector.update(VALUES, UnsafeArrayData.fromPrimitiveArray(values));
    return vector;
  }

  private static View readVector(InternalRow vector) {
    double[] values = vector.getArray(VALUES).toDoubleArray();
    if (vector.getByte(KIND) == DENSE) {
      return JavaArrays.fromFlat(values, new int[0]);
    }
    View dense = Cells.allocate(DType.FLOAT64, new int[] {vector.getInt(SIZE)});
    DoubleBuffer out = dense.bytes().asDoubleBuffer();
    int[] indices = vector.getArray(INDICES).toIntArray();
    for (int i = 0; i < indices.length; i++) {
      out.put(indices[i], values[i]);
    }
    return dense;
  }

  /** Takes each axis's length from the first array on it; {@link #copy} checks the others. */
  private static void measure(ArrayData array, int[] shape, int axis) {
    shape[axis] = array.numElements();
    for (int i = 0; axis + 1 < shape.length && i < shape[axis]; i++) {
      if (!array.isNullAt(i)) {
        measure(array.getArray(i), shape, axis + 1);
        return;
      }
    }
  }

  private static void copy(ArrayData array, DType own, View target, int axis, @Nullable View fill) {
    int length = target.shape()[0];
    if (array.numElements() != length) {
      throw new TensorException(
          "The arrays are not rectangular: axis %d has the lengths %d and %d in one row. Pad them, or flatten them."
              .formatted(axis, length, array.numElements()));
    }
    boolean leaf = target.shape().length == 1;
    if (leaf && own != DType.UINT64 && IntStream.range(0, length).noneMatch(array::isNullAt)) {
      Cast.of(JavaArrays.fromFlat(primitives(array, own), new int[0]), target.dtype())
          .copyTo(target.buffer(), target.offset());
      return;
    }
    for (int i = 0; i < length; i++) {
      View part = target.at(i);
      if (array.isNullAt(i)) {
        if (fill == null) {
          throw new TensorException(
              "Element %d on axis %d is null, which a tensor cannot hold. Give a fill, or remove it."
                  .formatted(i, axis));
        }
        fill.repeatInto(part.buffer(), part.offset(), part.size());
      } else if (leaf) {
        Object element = array.get(i, Schemas.sparkType(own));
        View scalar =
            element instanceof Decimal wide
                ? Cast.scalar(wide.toJavaBigDecimal(), own)
                : requireNonNull(Elements.unbox(element));
        Cast.of(scalar, target.dtype()).copyTo(part.buffer(), part.offset());
      } else {
        copy(array.getArray(i), own, part, axis + 1, fill);
      }
    }
  }

  private static Object primitives(ArrayData array, DType dtype) {
    return switch (dtype) {
      case BOOL -> array.toBooleanArray();
      case INT8 -> array.toByteArray();
      case INT16 -> array.toShortArray();
      case INT32 -> array.toIntArray();
      case INT64 -> array.toLongArray();
      case FLOAT32 -> array.toFloatArray();
      default -> array.toDoubleArray();
    };
  }
}
