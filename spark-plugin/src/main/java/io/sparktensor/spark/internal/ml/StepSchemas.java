package io.sparktensor.spark.internal.ml;

import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.preprocess.Concatenate;
import io.sparktensor.internal.preprocess.Encode;
import io.sparktensor.internal.preprocess.NumericColumn;
import io.sparktensor.internal.preprocess.Prefix;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.Scale;
import io.sparktensor.internal.preprocess.Tokenize;
import io.sparktensor.internal.preprocess.Unscale;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.udt.internal.TensorFields;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Works out the schema that a preprocessor's steps give, without running a job. */
public final class StepSchemas {
  private StepSchemas() {}

  /** Skips a step whose input is not there: a function before it, in the pipeline, may add that. */
  public static StructType transformSchema(StructType input, Preprocessor preprocessor) {
    StructType schema = input;
    for (PreprocessingStep.Declared step : declared(preprocessor)) {
      if (List.of(schema.fieldNames()).containsAll(step.reads())) {
        schema = after(schema, step);
      }
    }
    return schema;
  }

  /** Replaces the column of that name, or adds it. */
  public static StructType with(StructType schema, ColumnType column) {
    return with(schema, field(column));
  }

  private static StructField field(ColumnType column) {
    return column.isTensor()
        ? TensorFields.field(column.name(), column.spec())
        : DataTypes.createStructField(
            column.name(),
            column.spec().dtype().map(Schemas::sparkType).orElse(DataTypes.StringType),
            true);
  }

  private static StructType with(StructType schema, StructField field) {
    Map<String, StructField> fields = new LinkedHashMap<>();
    Arrays.stream(schema.fields()).forEach(each -> fields.put(each.name(), each));
    fields.put(field.name(), field);
    return new StructType(fields.values().toArray(StructField[]::new));
  }

  public static StructType after(StructType schema, PreprocessingStep.Declared step) {
    List<StructField> read =
        step.reads().stream().map(name -> Schemas.field(schema, name)).toList();
    if (step instanceof Encode encoder) {
      sample(read.get(0).dataType()).ifPresent(encoder::require);
    } else if (step instanceof Tokenize || step instanceof Prefix) {
      DataType type = read.get(0).dataType();
      if (!(type instanceof StringType) && !type.equals(DataTypes.NullType)) {
        throw Tokenize.noText(read.get(0).name(), type.simpleString());
      }
    } else if (step instanceof Concatenate) {
      read.forEach(field -> NumericColumn.require(asNumbers(field)));
    }
    boolean scales = step instanceof Scale || step instanceof Unscale;
    ColumnType first = scales ? asNumbers(read.get(0)) : Schemas.column(read.get(0));
    return with(schema, AppliedSteps.mark(field(step.result(first)), step, schema));
  }

  /** Returns a column as the scalers and the concatenator see it, with a decimal as a double. */
  public static ColumnType asNumbers(StructField field) {
    return Schemas.column(
        field.dataType() instanceof DecimalType
            ? DataTypes.createStructField(field.name(), DataTypes.DoubleType, true)
            : field);
  }

  /** Returns whether an encoder takes a column element by element. */
  public static boolean holdsArrays(StructField field) {
    return field.dataType() instanceof ArrayType || TensorFields.kind(field.dataType()) != null;
  }

  /** Returns the columns that the declared steps read. */
  public static List<String> reads(Preprocessor preprocessor) {
    return declared(preprocessor).stream().flatMap(step -> step.reads().stream()).toList();
  }

  public static List<PreprocessingStep.Declared> declared(Preprocessor preprocessor) {
    return PreprocessingStep.declared(ModelInternals.steps(preprocessor));
  }

  /** Returns a value of a column's type, so that an encoder can check its kind with no job. */
  private static Optional<Object> sample(DataType type) {
    if (type.equals(DataTypes.FloatType) || type.equals(DataTypes.DoubleType)) {
      return Optional.of(0.0);
    }
    if (type instanceof NumericType) {
      return Optional.of(0L);
    }
    if (type.equals(DataTypes.BooleanType)) {
      return Optional.of(false);
    }
    return type.equals(DataTypes.StringType) ? Optional.of("") : Optional.empty();
  }
}
