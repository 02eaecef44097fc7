package io.sparktensor.internal.tensor;

import io.sparktensor.DType;

/** The two 16-bit floating-point formats, which Java 17 has no conversions for. */
enum HalfFormat {
  FLOAT16(10),
  BFLOAT16(7);

  private static final int SIGN = 0x8000;

  private final int fractionBits;
  private final int bias;
  private final int infinity;

  HalfFormat(int fractionBits) {
    this.fractionBits = fractionBits;
    this.bias = (1 << (14 - fractionBits)) - 1;
    this.infinity = (SIGN - 1) >> fractionBits << fractionBits;
  }

  static HalfFormat of(DType dtype) {
    return dtype == DType.FLOAT16 ? FLOAT16 : BFLOAT16;
  }

  float decode(short half) {
    if (this == BFLOAT16) {
      return Float.intBitsToFloat(half << 16);
    }
    int magnitude = half & (SIGN - 1);
    int sign = (half & SIGN) << 16;
    if (magnitude >= infinity) {
      return Float.intBitsToFloat(sign | 0x7F800000 | (magnitude << 13));
    }
    // The bits make a float that is 2^112 too small, subnormals included.
    return Float.intBitsToFloat(sign | (magnitude << 13)) * 0x1p112f;
  }

  /** Rounds once, to the nearest value and ties to even. */
  short encode(double value) {
    int sign = Double.doubleToRawLongBits(value) < 0 ? SIGN : 0;
    if (Double.isNaN(value)) {
      return (short) (sign | infinity | (1 << (fractionBits - 1)));
    }
    int exponent = Math.max(Math.getExponent(value), 1 - bias);
    if (exponent > bias) {
      return (short) (sign | infinity);
    }
    // The leading bit of the significand carries into the exponent field, as does rounding up.
    int significand = (int) Math.rint(Math.scalb(Math.abs(value), fractionBits - exponent));
    return (short) (sign | (((exponent + bias - 1) << fractionBits) + significand));
  }
}
