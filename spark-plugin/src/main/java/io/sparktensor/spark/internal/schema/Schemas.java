package io.sparktensor.spark.internal.schema;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.udt.internal.TensorFields;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Reads a DataFrame's schema in core's terms. */
public final class Schemas {
  /** The one column of a pure tensor dataset. */
  public static final String VALUE = "value";

  /** The Spark type that uint64 converts to and from. */
  public static final DataType UINT64 = DataTypes.createDecimalType(20, 0);

  private static final Map<DataType, DType> NUMBERS =
      Map.of(
          DataTypes.BooleanType,
          DType.BOOL,
          DataTypes.ByteType,
          DType.INT8,
          DataTypes.ShortType,
          DType.INT16,
          DataTypes.IntegerType,
          DType.INT32,
          DataTypes.LongType,
          DType.INT64,
          DataTypes.FloatType,
          DType.FLOAT32,
          DataTypes.DoubleType,
          DType.FLOAT64);

  /** By name, so that users who have no MLlib on their class path need none. */
  private static final Set<String> VECTORS =
      Set.of("org.apache.spark.ml.linalg.VectorUDT", "org.apache.spark.mllib.linalg.VectorUDT");

  private static final int DOUBLE_DIGITS = 17;

  private Schemas() {}

  public static List<ColumnType> columns(StructType schema) {
    Set<String> names = new HashSet<>();
    for (String name : schema.fieldNames()) {
      if (!names.add(name)) {
        throw new TensorException(
            "Two columns are named \"" + name + "\". Rename or drop one of them.");
      }
    }
    return Arrays.stream(schema.fields()).map(Schemas::column).toList();
  }

  public static ColumnType column(StructField field) {
    TensorSpec spec = TensorFields.spec(field);
    if (spec != null) {
      return new ColumnType(field.name(), ColumnType.Form.TENSOR, spec, field);
    }
    DType dtype = elementDType(field.dataType());
    if (dtype == null) {
      return new ColumnType(
          field.name(), ColumnType.Form.OTHER, TensorSpec.of(TensorKind.FIXED), field);
    }
    return NUMBERS.containsKey(field.dataType())
        ? new ColumnType(field.name(), ColumnType.Form.NUMBER, TensorSpec.fixed(dtype), field)
        : new ColumnType(
            field.name(),
            ColumnType.Form.LIST,
            TensorSpec.of(TensorKind.FIXED).withDType(dtype),
            field);
  }

  /** Returns the dtype of a number, a vector or arrays of numbers, and null for any other type. */
  public static @Nullable DType elementDType(DataType type) {
    if (type instanceof ArrayType array) {
      DataType element = array.elementType();
      return element.equals(UINT64)
          ? DType.UINT64
          : isVector(element) ? null : elementDType(element);
    }
    return isVector(type) ? DType.FLOAT64 : NUMBERS.get(type);
  }

  /**
   * Returns the type with doubles for its decimal fractions, which is how SQL reads 0.5. Decimals
   * with more digits than a double holds stay, and so are refused.
   */
  public static DataType withoutDecimals(DataType type) {
    if (type instanceof ArrayType array) {
      return DataTypes.createArrayType(withoutDecimals(array.elementType()), array.containsNull());
    }
    return type instanceof DecimalType decimal
            && decimal.scale() > 0
            && decimal.precision() <= DOUBLE_DIGITS
        ? DataTypes.DoubleType
        : type;
  }

  /** Returns the type of a ragged tensor as plain arrays. */
  public static StructType dataAndShape(DataType element) {
    return new StructType()
        .add(ForeignTensor.DATA, DataTypes.createArrayType(element))
        .add(ForeignTensor.SHAPE, DataTypes.createArrayType(DataTypes.IntegerType));
  }

  /** Refuses a column that is no tensor and has one inside it. */
  public static void refuseNestedTensors(String column, DataType type) {
    if (type.existsRecursively(inner -> TensorFields.kind(inner) != null)) {
      throw new TensorException(
          "Column \"%s\" has tensors inside it, and only whole columns are converted. Select or explode them, or wrap them in tensor_to_array."
              .formatted(column));
    }
  }

  public static boolean isVector(DataType type) {
    return VECTORS.contains(type.getClass().getName());
  }

  /** Returns the narrowest Spark type that holds every value of a dtype. */
  public static DataType sparkType(DType dtype) {
    DType wide = Elements.javaDType(dtype);
    return NUMBERS.entrySet().stream()
        .filter(number -> number.getValue() == wide)
        .map(Map.Entry::getKey)
        .findFirst()
        .orElse(UINT64);
  }

  /** Returns {@code depth} nested arrays of a dtype's Spark type. */
  public static DataType nestedArrays(DType dtype, int depth, boolean containsNull) {
    return depth == 0
        ? sparkType(dtype)
        : DataTypes.createArrayType(nestedArrays(dtype, depth - 1, containsNull), containsNull);
  }

  public static StructField field(StructType schema, String name) {
    List<String> names = List.of(schema.fieldNames());
    int index = names.indexOf(spelled(name, names));
    if (index < 0) {
      throw Checks.noColumn(name, names);
    }
    return schema.fields()[index];
  }

  /** Returns a name as its column spells it, if the session's queries would find that column. */
  public static String spelled(String name, List<String> columns) {
    return columns.contains(name) || SQLConf.get().caseSensitiveAnalysis()
        ? name
        : Checks.spelled(name, columns);
  }

  /** Returns the kind and hint of a column that must hold tensors. */
  public static TensorSpec tensorSpec(StructField field) {
    TensorSpec spec = TensorFields.spec(field);
    if (spec == null) {
      throw new TensorException(
          "Column \"%s\" is %s, not a tensor. Convert it with Tensors.asFixed or Tensors.asRagged."
              .formatted(field.name(), field.dataType().simpleString()));
    }
    return spec;
  }

  /** Returns the column of a pure tensor dataset. */
  public static StructField pure(StructType schema) {
    if (schema.size() != 1) {
      throw new TensorException(
          "This call needs a dataset with one column, a tensor, and this one has %s. Select one, or use mapBatches or a loader."
              .formatted(Arrays.toString(schema.fieldNames())));
    }
    tensorSpec(schema.fields()[0]);
    return schema.fields()[0];
  }

  /** Refers to a column by its exact name, dots and backticks included. */
  public static Column ref(String name) {
    return functions.col("`" + name.replace("`", "``") + "`");
  }

  /** Selects columns by their exact names, each once. */
  public static Dataset<Row> select(Dataset<Row> frame, Collection<String> names) {
    return frame.select(names.stream().distinct().map(Schemas::ref).toArray(Column[]::new));
  }

  /** Returns the fields' columns with their metadata, each as a new column. */
  public static Dataset<Row> aliased(Dataset<Row> frame, StructType fields) {
    return frame.select(
        Arrays.stream(fields.fields())
            .map(field -> ref(field.name()).as(field.name(), field.metadata()))
            .toArray(Column[]::new));
  }

  /** Returns the same columns with tensors as their cells, so that we decode them, not Spark. */
  public static Dataset<Row> withRawCells(Dataset<Row> frame) {
    return frame.select(
        Arrays.stream(frame.schema().fields())
            .map(
                field ->
                    TensorFields.kind(field.dataType()) == null
                        ? ref(field.name())
                        : functions.unwrap_udt(ref(field.name())).as(field.name()))
            .toArray(Column[]::new));
  }
}
