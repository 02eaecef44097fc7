package io.sparktensor.internal.column;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Signatures;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The types under which a Spark schema stores cells. With the jar, each is a Java class. A session
 * with no jar writes the portable ones, which only Python has a class for.
 */
public final class CellTypes {
  /** The key in a column's metadata, whose value is a signature such as {@code uint8[?,?,3]}. */
  public static final String HINT = "spark.tensor.hint";

  private static final String PORTABLE_FIXED = "spark_tensor.types.PortableTensorUDT";
  private static final String PORTABLE_RAGGED = "spark_tensor.types.PortableRaggedTensorUDT";
  private static final Map<String, TensorKind> KINDS =
      Map.of(
          "io.sparktensor.udt.TensorUDT",
          TensorKind.FIXED,
          "io.sparktensor.udt.RaggedTensorUDT",
          TensorKind.RAGGED,
          PORTABLE_FIXED,
          TensorKind.FIXED,
          PORTABLE_RAGGED,
          TensorKind.RAGGED);

  private CellTypes() {}

  /** Returns the Python class of a kind's portable type. */
  public static String portableClass(TensorKind kind) {
    return kind == TensorKind.FIXED ? PORTABLE_FIXED : PORTABLE_RAGGED;
  }

  /** Takes a Java class, or a portable type's Python class. Returns null for any other. */
  public static @Nullable TensorKind kind(@Nullable String className) {
    return className == null ? null : KINDS.get(className);
  }

  /** Takes a type in Spark's JSON, and returns null if it is no tensor. */
  static @Nullable TensorKind kind(JsonNode type) {
    return kind(type.path(type.has("class") ? "class" : "pyClass").asText());
  }

  /** Takes a field in Spark's JSON, and returns null unless it holds cells. */
  public static @Nullable TensorSpec spec(JsonNode field) {
    String hint = field.path("metadata").path(HINT).asText();
    TensorKind kind = kind(field.path("type"));
    if (kind != null) {
      return Signatures.parse(kind, hint);
    }
    return field.path("type").asText().equals("binary") ? ofBinary(hint) : null;
  }

  /**
   * Returns the spec of a binary column with this hint, or null if the hint is no signature. The
   * hint may start with the kind. Without one, the column is fixed if the hint has a whole shape.
   */
  public static @Nullable TensorSpec ofBinary(String hint) {
    String signature = hint.replaceFirst("^(fixed|ragged) ", "");
    if (!Signatures.isSignature(signature)) {
      return null;
    }
    String shape = signature.substring(signature.indexOf('['));
    boolean isFixed =
        signature.equals(hint)
            ? !shape.contains("?") && !shape.contains("...")
            : hint.startsWith("fixed");
    return Signatures.parse(isFixed ? TensorKind.FIXED : TensorKind.RAGGED, signature);
  }
}
