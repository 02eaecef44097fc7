package io.sparktensor.udt.internal;

import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.CellTypes;
import io.sparktensor.internal.tensor.Signatures;
import io.sparktensor.udt.RaggedTensorUDT;
import io.sparktensor.udt.TensorUDT;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.UserDefinedType;
import org.jspecify.annotations.Nullable;

/** Tensor columns in a Spark schema: the kind is the type, and dtype and shape are a hint. */
public final class TensorFields {
  private static final String HINT = CellTypes.HINT;

  private TensorFields() {}

  /** Tells Spark that a {@code Tensor} in a bean or a case class is a fixed tensor column. */
  public static void register() {
    // Loading the type does it.
    DataType unused = new TensorUDT();
  }

  public static DataType type(TensorKind kind) {
    return kind == TensorKind.FIXED ? new TensorUDT() : new RaggedTensorUDT();
  }

  /** Returns the type that a session with no jar has. Java's rows hold its values as bytes. */
  public static DataType portableType(TensorKind kind) {
    return DataType.fromJson(
        "{\"type\":\"udt\",\"pyClass\":\"%s\",\"serializedClass\":\"\",\"sqlType\":\"binary\"}"
            .formatted(CellTypes.portableClass(kind)));
  }

  public static boolean isPortable(DataType type) {
    return portableKind(type) != null;
  }

  private static @Nullable TensorKind portableKind(DataType type) {
    return type instanceof UserDefinedType<?> udt ? CellTypes.kind(udt.pyUDT()) : null;
  }

  /** Returns null for a type that is no tensor. */
  public static @Nullable TensorKind kind(DataType type) {
    return type instanceof TensorUDT
        ? TensorKind.FIXED
        : type instanceof RaggedTensorUDT ? TensorKind.RAGGED : portableKind(type);
  }

  public static StructField field(String name, TensorSpec spec) {
    return new StructField(name, type(spec.kind()), true, withHint(Metadata.empty(), spec));
  }

  public static Metadata withHint(Metadata metadata, TensorSpec spec) {
    return withoutHint(metadata, builder -> builder.putString(HINT, spec.signature()));
  }

  public static Metadata withoutHint(Metadata metadata) {
    return withoutHint(metadata, UnaryOperator.identity());
  }

  private static Metadata withoutHint(Metadata metadata, UnaryOperator<MetadataBuilder> then) {
    return then.apply(new MetadataBuilder().withMetadata(metadata).remove(HINT)).build();
  }

  /**
   * Returns the kind and the hint, if Spark has kept it, or null for a column that is no tensor.
   */
  public static @Nullable TensorSpec spec(StructField field) {
    TensorKind kind = kind(field.dataType());
    return kind == null
        ? null
        : Signatures.parse(
            kind, field.metadata().contains(HINT) ? field.metadata().getString(HINT) : "");
  }
}
