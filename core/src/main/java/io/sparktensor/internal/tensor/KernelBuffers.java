package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * Moves blocks of elements between buffers and the Java arrays that kernels compute in. Integers
 * travel as longs (uint64 as its bits), and floating-point values as floats or doubles.
 */
public final class KernelBuffers {
  /** Elements per block: the arrays of one kernel stay in the first-level cache. */
  static final int CHUNK_ELEMENTS = 1024;

  private KernelBuffers() {}

  public static long getLong(DType dtype, ByteBuffer in, int at) {
    return switch (dtype) {
      case BOOL -> in.get(at) == 0 ? 0 : 1;
      case INT8 -> in.get(at);
      case UINT8 -> Byte.toUnsignedLong(in.get(at));
      case INT16 -> in.getShort(at);
      case UINT16 -> Short.toUnsignedLong(in.getShort(at));
      case INT32 -> in.getInt(at);
      case UINT32 -> Integer.toUnsignedLong(in.getInt(at));
      case INT64, UINT64 -> in.getLong(at);
      default -> throw new IllegalArgumentException(dtype + " is no integer");
    };
  }

  static double getDouble(DType dtype, ByteBuffer in, int at) {
    return switch (dtype) {
      case FLOAT64 -> in.getDouble(at);
      case FLOAT32 -> in.getFloat(at);
      case FLOAT16, BFLOAT16 -> HalfFormat.of(dtype).decode(in.getShort(at));
      case UINT64 -> {
        long bits = in.getLong(at);
        yield bits >= 0 ? (double) bits : 2 * (double) halved(bits);
      }
      default -> (double) getLong(dtype, in, at);
    };
  }

  static void read(DType dtype, ByteBuffer in, int at, long[] out, int count) {
    if (dtype.bytes() == Long.BYTES) {
      window(in, at, count * Long.BYTES).asLongBuffer().get(out, 0, count);
      return;
    }
    for (int i = 0; i < count; i++) {
      out[i] = getLong(dtype, in, at + i * dtype.bytes());
    }
  }

  public static void read(DType dtype, ByteBuffer in, int at, double[] out, int count) {
    if (dtype == DType.FLOAT64) {
      window(in, at, count * Double.BYTES).asDoubleBuffer().get(out, 0, count);
      return;
    }
    for (int i = 0; i < count; i++) {
      out[i] = getDouble(dtype, in, at + i * dtype.bytes());
    }
  }

  public static void read(DType dtype, ByteBuffer in, int at, float[] out, int count) {
    switch (dtype) {
      case FLOAT32 -> window(in, at, count * Float.BYTES).asFloatBuffer().get(out, 0, count);
      case UINT8 -> {
        for (int i = 0; i < count; i++) {
          out[i] = Byte.toUnsignedInt(in.get(at + i));
        }
      }
      case INT64, UINT64 -> {
        // Not by way of double, which would round twice.
        for (int i = 0; i < count; i++) {
          long bits = in.getLong(at + i * Long.BYTES);
          out[i] = bits >= 0 || dtype == DType.INT64 ? (float) bits : 2 * (float) halved(bits);
        }
      }
      default -> {
        for (int i = 0; i < count; i++) {
          out[i] = (float) getDouble(dtype, in, at + i * dtype.bytes());
        }
      }
    }
  }

  /** Keeps the low bits of each value; for bool, whether it is not zero. */
  public static void write(DType dtype, long[] in, ByteBuffer out, int at, int count) {
    if (dtype.bytes() == Long.BYTES) {
      window(out, at, count * Long.BYTES).asLongBuffer().put(in, 0, count);
      return;
    }
    for (int i = 0; i < count; i++) {
      switch (dtype.bytes()) {
        case 1 -> out.put(at + i, (byte) (dtype == DType.BOOL && in[i] != 0 ? 1 : in[i]));
        case 2 -> out.putShort(at + 2 * i, (short) in[i]);
        default -> out.putInt(at + 4 * i, (int) in[i]);
      }
    }
  }

  /** Writes float64, float16 or bfloat16. */
  public static void write(DType dtype, double[] in, ByteBuffer out, int at, int count) {
    if (dtype == DType.FLOAT64) {
      window(out, at, count * Double.BYTES).asDoubleBuffer().put(in, 0, count);
      return;
    }
    HalfFormat format = HalfFormat.of(dtype);
    for (int i = 0; i < count; i++) {
      out.putShort(at + 2 * i, format.encode(in[i]));
    }
  }

  public static void write(float[] in, ByteBuffer out, int at, int count) {
    window(out, at, count * Float.BYTES).asFloatBuffer().put(in, 0, count);
  }

  /** Halves an unsigned value and keeps its lowest bit, so that it still rounds the right way. */
  private static long halved(long bits) {
    return (bits >>> 1) | (bits & 1);
  }

  private static ByteBuffer window(ByteBuffer buffer, int at, int bytes) {
    return buffer.slice(at, bytes).order(ByteOrder.LITTLE_ENDIAN);
  }
}
