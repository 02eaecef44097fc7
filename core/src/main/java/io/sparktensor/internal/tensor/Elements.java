package io.sparktensor.internal.tensor;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import java.lang.invoke.MethodType;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** Reads single elements as Java values. */
public final class Elements {
  private Elements() {}

  public static double asDouble(TensorView scalar) {
    return scalar
        .lease()
        .during(() -> KernelBuffers.getDouble(scalar.dtype(), scalar.buffer(), scalar.offset()));
  }

  /** Returns an integer or bool element; uint64 comes as its bits. */
  public static long asLong(TensorView scalar) {
    return scalar
        .lease()
        .during(() -> KernelBuffers.getLong(scalar.dtype(), scalar.buffer(), scalar.offset()));
  }

  /** Returns the narrowest dtype that Java has a primitive for and that holds this one, if any. */
  public static DType javaDType(DType dtype) {
    return switch (dtype) {
      case UINT8 -> DType.INT16;
      case UINT16 -> DType.INT32;
      case UINT32 -> DType.INT64;
      case FLOAT16, BFLOAT16 -> DType.FLOAT32;
      default -> dtype;
    };
  }

  /** Boxes a tensor of rank 0. */
  public static Object box(TensorView scalar) {
    return scalar.lease().during(() -> box(scalar.dtype(), scalar.buffer(), scalar.offset()));
  }

  /** Boxes the element at a byte offset as {@link #javaDType}, and uint64 as a BigDecimal. */
  public static Object box(DType dtype, ByteBuffer buffer, int at) {
    if (dtype.isFloating()) {
      double value = KernelBuffers.getDouble(dtype, buffer, at);
      return dtype == DType.FLOAT64 ? (Object) value : (Object) (float) value;
    }
    long value = KernelBuffers.getLong(dtype, buffer, at);
    return switch (javaDType(dtype)) {
      case BOOL -> (Object) (value != 0);
      case INT8 -> (Object) (byte) value;
      case INT16 -> (Object) (short) value;
      case INT32 -> (Object) (int) value;
      case INT64 -> (Object) value;
      default -> new BigDecimal(Long.toUnsignedString(value));
    };
  }

  /** Reverses {@link #box}: returns a boxed primitive, or a BigDecimal as uint64, with rank 0. */
  public static TensorView scalar(Object number) {
    return number instanceof BigDecimal wide
        ? Cast.scalar(wide, DType.UINT64)
        : requireNonNull(unbox(number));
  }

  /** Returns a boxed primitive as a tensor of rank 0, or null for any other object. */
  public static @Nullable TensorView unbox(Object value) {
    DType dtype = JavaArrays.dtypeOf(MethodType.methodType(value.getClass()).unwrap().returnType());
    if (dtype == null) {
      return null;
    }
    TensorView scalar = TensorView.allocate(dtype);
    ByteBuffer out = scalar.buffer();
    switch (dtype) {
      case BOOL -> out.put(0, (byte) ((Boolean) value ? 1 : 0));
      case FLOAT32 -> out.putFloat(0, (Float) value);
      case FLOAT64 -> out.putDouble(0, (Double) value);
      default -> KernelBuffers.write(dtype, new long[] {((Number) value).longValue()}, out, 0, 1);
    }
    return scalar;
  }
}
