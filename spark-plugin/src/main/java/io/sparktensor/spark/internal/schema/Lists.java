package io.sparktensor.spark.internal.schema;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.NestedList;
import io.sparktensor.internal.tensor.TensorView;
import java.math.BigDecimal;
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
   * Copies a number, an array of any depth, or a vector into a tensor.
   *
   * @param fill what a null inside it becomes; the result then has the fill's dtype
   */
  public static TensorView read(Object value, DataType type, @Nullable TensorView fill) {
    if (Schemas.isVector(type)) {
      return readVector((InternalRow) value);
    }
    if (!(type instanceof ArrayType)) {
      return Elements.scalar(external(value));
    }
    DType own = requireNonNull(Schemas.elementDType(type));
    return new Items((ArrayData) value, own).toTensor(depth(type), own, fill);
  }

  /** Returns the number of nested arrays in a type; a vector counts as one. */
  public static int depth(DataType type) {
    return type instanceof ArrayType array
        ? 1 + depth(array.elementType())
        : Schemas.isVector(type) ? 1 : 0;
  }

  /** Returns one nested array per axis, or a plain value for rank 0. */
  public static Object write(TensorView view) {
    int[] shape = view.shape();
    if (shape.length == 0) {
      Object value = Elements.box(view);
      return value instanceof BigDecimal wide ? Decimal.apply(wide, 20, 0) : value;
    }
    if (shape.length > 1 || view.dtype() == DType.UINT64) {
      Object[] parts = new Object[shape[0]];
      Arrays.setAll(parts, i -> write(view.at(i)));
      return new GenericArrayData(parts);
    }
    Tensor tensor = Internals.tensor(view);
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

  private static TensorView readVector(InternalRow vector) {
    double[] values = vector.getArray(VALUES).toDoubleArray();
    if (vector.getByte(KIND) == DENSE) {
      return JavaArrays.of(values);
    }
    return NestedList.dense(
        vector.getInt(SIZE), vector.getArray(INDICES).toIntArray(), i -> values[i]);
  }

  private record Items(ArrayData array, DType dtype) implements NestedList {
    @Override
    public int length() {
      return array.numElements();
    }

    @Override
    public boolean isNull(int index) {
      return array.isNullAt(index);
    }

    @Override
    public NestedList list(int index) {
      return new Items(array.getArray(index), dtype);
    }

    @Override
    public Object number(int index) {
      return external(array.get(index, Schemas.sparkType(dtype)));
    }

    @Override
    public @Nullable TensorView numbers() {
      return dtype == DType.UINT64 || IntStream.range(0, length()).anyMatch(array::isNullAt)
          ? null
          : JavaArrays.of(primitives(array, dtype));
    }
  }

  private static Object external(Object number) {
    return number instanceof Decimal wide ? wide.toJavaBigDecimal() : number;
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
