package io.sparktensor.internal.arrow;

import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Shapes;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.Types;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.jspecify.annotations.Nullable;

/** The Arrow names and element types of tensors, as docs/reference/formats.md lists them. */
public final class ArrowTypes {
  public static final String FIXED = "arrow.fixed_shape_tensor";
  public static final String VARIABLE = "arrow.variable_shape_tensor";
  public static final String MIXED_RANKS = "sparktensor.mixed_rank_tensor";

  public static final String NAME_KEY = "ARROW:extension:name";
  public static final String METADATA_KEY = "ARROW:extension:metadata";
  private static final ArrowType HALF = new ArrowType.FloatingPoint(FloatingPointPrecision.HALF);
  private static final boolean HAS_HALF_VECTORS =
      Arrays.stream(Types.MinorType.values()).anyMatch(type -> type.name().equals("FLOAT2"));

  /** The dtypes that travel as integers under an extension name. */
  private static final Map<String, DType> WRAPPED =
      Map.of(
          "arrow.bool8",
          DType.BOOL,
          "sparktensor.bfloat16",
          DType.BFLOAT16,
          "sparktensor.float16",
          DType.FLOAT16);

  private ArrowTypes() {}

  /** Returns a field whose vector has the same bytes as a tensor of {@code dtype}. */
  public static Field element(String name, DType dtype) {
    ArrowType storage = storage(dtype);
    Map<String, String> metadata = Map.of();
    for (Map.Entry<String, DType> wrapped : WRAPPED.entrySet()) {
      if (wrapped.getValue() == dtype && storage instanceof ArrowType.Int) {
        metadata = extension(wrapped.getKey(), "");
      }
    }
    return new Field(name, new FieldType(true, storage, null, metadata), List.of());
  }

  /** Returns the dtype of a field of numbers or booleans, or null for any other field. */
  public static @Nullable DType dtype(Field field) {
    if (field.getDictionary() != null) {
      return null;
    }
    DType wrapped = WRAPPED.get(extensionName(field));
    if (wrapped != null) {
      return storage(wrapped).equals(field.getType())
              || field.getType().equals(new ArrowType.Int(8 * wrapped.bytes(), false))
          ? wrapped
          : null;
    }
    if (field.getType() instanceof ArrowType.Bool) {
      return DType.BOOL;
    }
    if (field.getType().equals(HALF)) {
      return DType.FLOAT16;
    }
    return Arrays.stream(DType.values())
        .filter(dtype -> !WRAPPED.containsValue(dtype) && storage(dtype).equals(field.getType()))
        .findFirst()
        .orElse(null);
  }

  public static Map<String, String> extension(String name, String metadata) {
    return Map.of(NAME_KEY, name, METADATA_KEY, metadata);
  }

  static String extensionName(Field field) {
    return field.getMetadata().getOrDefault(NAME_KEY, "");
  }

  static String extensionMetadata(Field field) {
    return field.getMetadata().getOrDefault(METADATA_KEY, "");
  }

  /**
   * Returns the dtype that travels as integers under an extension name, or else those integers'.
   */
  public static DType unwrap(String extensionName, DType stored) {
    DType wrapped = WRAPPED.getOrDefault(extensionName, stored);
    return wrapped.bytes() == stored.bytes() ? wrapped : stored;
  }

  public static Field fixed(String name, int size, int[] shape, Field element) {
    return parent(
        name,
        new ArrowType.FixedSizeList(size),
        extension(FIXED, "{\"shape\":" + Shapes.format(shape) + "}"),
        element);
  }

  public static Field parent(
      String name, ArrowType type, Map<String, String> metadata, Field... children) {
    return new Field(name, new FieldType(true, type, null, metadata), List.of(children));
  }

  public static Field list(String name, Field element) {
    return parent(name, ArrowType.List.INSTANCE, Map.of(), element);
  }

  public static Field struct(String name, List<Field> children) {
    return new Field(name, FieldType.nullable(ArrowType.Struct.INSTANCE), children);
  }

  public static Field map(String name, Field key, Field value) {
    return parent(name, new ArrowType.Map(false), Map.of(), struct("entries", List.of(key, value)));
  }

  /** Returns Arrow's own type for a dtype, in which booleans are bits. It has none for bfloat16. */
  public static ArrowType plain(DType dtype) {
    return dtype == DType.BOOL
        ? ArrowType.Bool.INSTANCE
        : dtype == DType.FLOAT16 ? HALF : storage(dtype);
  }

  private static ArrowType storage(DType dtype) {
    return switch (dtype) {
      case FLOAT32 -> new ArrowType.FloatingPoint(FloatingPointPrecision.SINGLE);
      case FLOAT64 -> new ArrowType.FloatingPoint(FloatingPointPrecision.DOUBLE);
      case FLOAT16 -> HAS_HALF_VECTORS ? HALF : new ArrowType.Int(16, false);
      default ->
          new ArrowType.Int(8 * dtype.bytes(), dtype.isSignedInteger() || dtype == DType.BOOL);
    };
  }
}
