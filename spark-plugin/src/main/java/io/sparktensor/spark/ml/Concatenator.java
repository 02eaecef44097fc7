package io.sparktensor.spark.ml;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.preprocess.Concatenate;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.ml.StepSchemas;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.StructFields;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.StringArrayParam;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

/**
 * Flattens numbers, vectors and tensors into one tensor with one axis. Fitting settles which
 * columns those are, and their widths; all others, such as the label, pass through if they are
 * there.
 */
public final class Concatenator extends TensorEstimator {
  /** Every integer up to this one is a float32. */
  private static final int EXACT = 1 << 24;

  private static final List<DataType> WIDE_INTEGERS =
      List.of(DataTypes.IntegerType, DataTypes.LongType);

  private final StringArrayParam include =
      new StringArrayParam(
          this, "include", "the columns to join, in order; by default all that are not excluded");
  private final StringArrayParam exclude =
      new StringArrayParam(this, "exclude", "the columns to leave out, such as the label");
  private final Param<String> outputCol =
      new Param<>(this, "outputCol", "the result's name; features by default");
  private final Param<String> dtype =
      new Param<>(this, "dtype", "the result's dtype; float32 by default");

  /** Creates a stage with a random uid. */
  public Concatenator() {
    this(Stages.uid(Concatenator.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public Concatenator(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<Concatenator> read() {
    return new DefaultParamsReader<>();
  }

  /** Returns the param that {@link #setInclude} sets. */
  public StringArrayParam include() {
    return include;
  }

  /** Sets the columns to join, in order; by default all that are not excluded. */
  public Concatenator setInclude(String... value) {
    set(include, value);
    return this;
  }

  /** Returns the param that {@link #setExclude} sets. */
  public StringArrayParam exclude() {
    return exclude;
  }

  /** Sets the columns to leave out, such as the label. */
  public Concatenator setExclude(String... value) {
    set(exclude, value);
    return this;
  }

  /** Returns the param that {@link #setOutputCol} sets. */
  public Param<String> outputCol() {
    return outputCol;
  }

  /** Sets the result's name; features by default. */
  public Concatenator setOutputCol(String value) {
    set(outputCol, value);
    return this;
  }

  /** Returns the param that {@link #setDtype} sets. */
  public Param<String> dtype() {
    return dtype;
  }

  /**
   * Sets the result's dtype. By default it is float32, and fitting then refuses an integer column
   * with values beyond 2^24, which float32 would round.
   */
  public Concatenator setDtype(DType value) {
    set(dtype, value.toString());
    return this;
  }

  @Override
  Preprocessor fitSteps(Dataset<Row> table) {
    Dataset<Row> data =
        StructFields.added(table, List.of(Stages.value(this, include, new String[0])));
    UnaryOperator<String> spelled = name -> Schemas.field(data.schema(), name).name();
    List<String> excluded =
        Arrays.stream(Stages.value(this, exclude, new String[0])).map(spelled).toList();
    List<String> inputs =
        Arrays.stream(Stages.value(this, include, data.columns()))
            .map(spelled)
            .filter(name -> !excluded.contains(name))
            .toList();
    if (inputs.isEmpty()) {
      throw new TensorException(
          "No column is left to concatenate. Include some, or exclude fewer.");
    }
    List<Integer> widths =
        inputs.stream()
            .map(name -> Stages.rowShape(data, name).stream().reduce(1, Math::multiplyExact))
            .toList();
    if (!isSet(dtype)) {
      refuseRounding(data, inputs);
    }
    return Stages.only(
        new Concatenate(
            inputs,
            widths,
            Stages.value(this, outputCol, "features"),
            DType.parse(Stages.value(this, dtype, "float32"))));
  }

  /** Refuses a column of integers that the default dtype cannot all tell apart, such as ids. */
  private static void refuseRounding(Dataset<Row> data, List<String> inputs) {
    List<String> integers =
        inputs.stream()
            .filter(name -> WIDE_INTEGERS.contains(data.schema().apply(name).dataType()))
            .toList();
    if (integers.isEmpty()) {
      return;
    }
    Column[] largest =
        integers.stream()
            .map(Schemas::ref)
            .map(
                column ->
                    functions.max(
                        functions.when(functions.not(column.between(-EXACT, EXACT)), column)))
            .toArray(Column[]::new);
    Row found = data.select(largest).first();
    for (int i = 0; i < largest.length; i++) {
      if (!found.isNullAt(i)) {
        throw new TensorException(
            "Column \"%s\" has %s, and float32 rounds integers beyond %d. Exclude, encode or scale it, or set the dtype: float64 is exact for longer, and float32 accepts the rounding."
                .formatted(integers.get(i), found.get(i), EXACT));
      }
    }
  }

  @Override
  public StructType transformSchema(StructType schema) {
    TensorSpec spec =
        TensorSpec.of(TensorKind.FIXED)
            .withDType(DType.parse(Stages.value(this, dtype, "float32")));
    return StepSchemas.with(
        schema, ColumnType.tensor(Stages.value(this, outputCol, "features"), spec));
  }
}
