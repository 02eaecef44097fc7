package io.sparktensor.spark.internal.schema;

import io.sparktensor.TensorKind;
import io.sparktensor.udt.internal.TensorFields;
import java.util.Arrays;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Matches the two forms of a tensor type, the jar's and the portable one. Their values are the same
 * cells, but Spark takes them for different types.
 */
public final class TypeForms {
  private TypeForms() {}

  public static boolean hasTensors(DataType type) {
    return type.existsRecursively(inner -> TensorFields.kind(inner) != null);
  }

  /** Returns whether a type has tensors, and a Spark with no jar can load it. */
  public static boolean isPortable(DataType type) {
    return hasTensors(type)
        && !type.existsRecursively(
            inner -> TensorFields.kind(inner) != null && !TensorFields.isPortable(inner));
  }

  /**
   * Returns {@code given}, with each tensor in the form of the one in its place in {@code model}. A
   * tensor's kind never changes.
   *
   * @param portable whether a tensor with none in its place becomes portable, or stays as it is
   */
  public static DataType like(DataType given, @Nullable DataType model, boolean portable) {
    if (!hasTensors(given)) {
      return given;
    }
    TensorKind kind = TensorFields.kind(given);
    if (kind != null) {
      if (model != null && TensorFields.kind(model) == kind) {
        return model;
      }
      return portable ? TensorFields.portableType(kind) : given;
    }
    if (given instanceof ArrayType array) {
      DataType element = model instanceof ArrayType other ? other.elementType() : null;
      return DataTypes.createArrayType(
          like(array.elementType(), element, portable), array.containsNull());
    }
    if (given instanceof MapType map) {
      MapType other = model instanceof MapType found ? found : null;
      return DataTypes.createMapType(
          like(map.keyType(), other == null ? null : other.keyType(), portable),
          like(map.valueType(), other == null ? null : other.valueType(), portable),
          map.valueContainsNull());
    }
    if (given instanceof StructType struct) {
      return new StructType(
          Arrays.stream(struct.fields())
              .map(
                  field ->
                      new StructField(
                          field.name(),
                          like(field.dataType(), typeOf(field.name(), model), portable),
                          field.nullable(),
                          field.metadata()))
              .toArray(StructField[]::new));
    }
    return given;
  }

  /** Returns the type of a struct's field, or null if there is no such struct or field. */
  public static @Nullable DataType typeOf(String name, @Nullable DataType struct) {
    if (!(struct instanceof StructType fields)) {
      return null;
    }
    var names = Arrays.asList(fields.fieldNames());
    int index = names.indexOf(Schemas.spelled(name, names));
    return index < 0 ? null : fields.fields()[index].dataType();
  }
}
