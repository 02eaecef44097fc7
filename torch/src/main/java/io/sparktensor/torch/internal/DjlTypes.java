package io.sparktensor.torch.internal;

import ai.djl.ndarray.types.DataType;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.util.Map;
import java.util.TreeSet;

/** The dtypes that DJL's native code knows. Any other aborts the JVM, so none may reach it. */
public final class DjlTypes {
  private static final Map<DType, DataType> NATIVE =
      Map.of(
          DType.BOOL,
          DataType.BOOLEAN,
          DType.INT8,
          DataType.INT8,
          DType.UINT8,
          DataType.UINT8,
          DType.INT32,
          DataType.INT32,
          DType.INT64,
          DataType.INT64,
          DType.FLOAT16,
          DataType.FLOAT16,
          DType.FLOAT32,
          DataType.FLOAT32,
          DType.FLOAT64,
          DataType.FLOAT64);
  private static final Map<DType, DType> WIDER =
      Map.of(
          DType.INT16,
          DType.INT32,
          DType.UINT16,
          DType.INT32,
          DType.UINT32,
          DType.INT64,
          DType.BFLOAT16,
          DType.FLOAT32);

  private DjlTypes() {}

  /** Returns the dtype itself, or the narrowest that DJL has and that holds it exactly. */
  public static DType widen(String name, DType dtype) {
    return require(name, WIDER.getOrDefault(dtype, dtype));
  }

  /** Refuses a dtype that DJL lacks. */
  public static DType require(String name, DType dtype) {
    if (!NATIVE.containsKey(dtype)) {
      throw new TensorException(
          "Cannot load \"%s\" as %s, which DJL lacks. Convert it to one of %s, as in dtype(\"%1$s\", DType.%s)."
              .formatted(
                  name,
                  dtype,
                  new TreeSet<>(NATIVE.keySet()),
                  WIDER.getOrDefault(dtype, DType.INT64).name()));
    }
    return dtype;
  }

  public static DataType toDjl(DType dtype) {
    DataType type = NATIVE.get(dtype);
    if (type == null) {
      throw new TensorException(
          "DJL lacks %s. Cast the tensor to one of %s."
              .formatted(dtype, new TreeSet<>(NATIVE.keySet())));
    }
    return type;
  }

  public static DType fromDjl(DataType type) {
    return NATIVE.keySet().stream()
        .filter(dtype -> NATIVE.get(dtype) == type)
        .findFirst()
        .orElseThrow(
            () ->
                new TensorException(
                    "A tensor cannot be read from a DJL array of "
                        + type
                        + ". Convert it with toType first."));
  }
}
