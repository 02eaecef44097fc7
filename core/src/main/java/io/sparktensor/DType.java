package io.sparktensor;

import java.util.Arrays;
import java.util.Locale;

/** The type of a tensor's elements. Names and widths are NumPy's. */
public enum DType {
  BOOL(1),
  INT8(1),
  INT16(2),
  INT32(4),
  INT64(8),
  UINT8(1),
  UINT16(2),
  UINT32(4),
  UINT64(8),
  FLOAT16(2),
  BFLOAT16(2),
  FLOAT32(4),
  FLOAT64(8);

  private final int bytes;

  DType(int bytes) {
    this.bytes = bytes;
  }

  /** Returns the dtype with a name such as {@code float32}, in any case. */
  public static DType parse(String name) {
    for (DType dtype : values()) {
      if (dtype.name().equalsIgnoreCase(name)) {
        return dtype;
      }
    }
    throw new TensorException(
        "Unknown dtype \"" + name + "\". Use one of " + Arrays.toString(values()) + ".");
  }

  /** Returns the width of one element. */
  public int bytes() {
    return bytes;
  }

  /** Returns whether this is one of the four floating-point dtypes. */
  public boolean isFloating() {
    return this == FLOAT16 || this == BFLOAT16 || this == FLOAT32 || this == FLOAT64;
  }

  /** Returns whether this is one of the four signed integer dtypes. */
  public boolean isSignedInteger() {
    return this == INT8 || this == INT16 || this == INT32 || this == INT64;
  }

  /** Returns whether {@code other} holds every value of this dtype exactly. */
  public boolean fitsIn(DType other) {
    if (this == other || this == BOOL) {
      return true;
    }
    if (other.bytes <= bytes) {
      return false;
    }
    return other.isFloating() || (!isFloating() && (other.isSignedInteger() || !isSignedInteger()));
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
