package io.sparktensor.spark.ml;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.preprocess.Frequencies;
import io.sparktensor.internal.preprocess.Impute;
import io.sparktensor.internal.preprocess.Moments;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.StatisticLayout;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.schema.Schemas;
import java.math.BigDecimal;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;

/** Replaces nulls and NaNs in numbers, strings, vectors and fixed tensors. */
public final class TensorImputer extends ColumnEstimator<TensorImputer> {
  private final Param<String> strategy =
      new Param<>(
          this,
          "strategy",
          "what replaces them: mean (the default, for each element; integers become float64), most_frequent (of strings or integers) or constant");
  private final Param<String> fillValue = new Param<>(this, "fillValue", "the constant, as text");

  /** Creates a stage with a random uid. */
  public TensorImputer() {
    this(Stages.uid(TensorImputer.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public TensorImputer(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<TensorImputer> read() {
    return new DefaultParamsReader<>();
  }

  /** Returns the param that {@link #setStrategy} sets. */
  public Param<String> strategy() {
    return strategy;
  }

  /**
   * Sets what replaces a null or a NaN: {@code mean} (the default, for each element; integers
   * become float64), {@code most_frequent} (of strings or integers) or {@code constant}.
   */
  public TensorImputer setStrategy(String value) {
    set(strategy, value);
    return this;
  }

  /** Returns the param that {@link #setFillValue} sets. */
  public Param<String> fillValue() {
    return fillValue;
  }

  /** Sets the constant, as text. The strategy is then constant by default. */
  public TensorImputer setFillValue(String value) {
    set(fillValue, value);
    return this;
  }

  private enum Strategy {
    MEAN,
    MOST_FREQUENT,
    CONSTANT
  }

  @Override
  Preprocessor fitSteps(Dataset<Row> data, List<String> inputs, List<String> outputs) {
    if (chosen() == Strategy.MEAN) {
      return Stages.fit(
          data,
          inputs,
          outputs,
          name -> new Moments(name, null),
          (moments, output) -> Stages.only(moments.imputing(output)));
    }
    if (chosen() == Strategy.MOST_FREQUENT) {
      return Stages.fit(
          data,
          inputs,
          outputs,
          name -> new Frequencies(name, false),
          (counts, output) ->
              Stages.only(constant(data, counts.column(), output, counts.mostFrequent())));
    }
    return ModelInternals.preprocessor(
        IntStream.range(0, inputs.size())
            .mapToObj(
                i ->
                    constant(data, inputs.get(i), outputs.get(i), Stages.required(this, fillValue)))
            .toList());
  }

  @Override
  ColumnType resultType(StructField field, String output) {
    ColumnType input = Schemas.column(field);
    ColumnType result =
        new Impute(
                input.name(), output, StatisticLayout.SCALAR, List.of(), chosen() == Strategy.MEAN)
            .result(input);
    return result.isTensor() ? ColumnType.tensor(output, TensorSpec.of(TensorKind.FIXED)) : result;
  }

  private Strategy chosen() {
    boolean filled = isDefined(fillValue);
    String name = Stages.value(this, strategy, filled ? "constant" : "mean");
    Strategy chosen = Checks.choice("The strategy", name, Strategy.class);
    if (filled && chosen != Strategy.CONSTANT) {
      throw new TensorException(
          "The strategy %s takes no fillValue. Leave one of the two out.".formatted(name));
    }
    return chosen;
  }

  private static PreprocessingStep constant(
      Dataset<Row> data, String input, String output, String fill) {
    DataType type = Schemas.field(data.schema(), input).dataType();
    if (type.equals(DataTypes.StringType)) {
      return new Impute(input, output, StatisticLayout.SCALAR, List.of(fill), false);
    }
    String number =
        type.equals(DataTypes.BooleanType)
            ? fill.toLowerCase(Locale.ROOT).replace("true", "1").replace("false", "0")
            : fill;
    if (!number.matches("[-+]?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?")) {
      throw new TensorException(
          "Column \"%s\" holds no strings, and the fill is \"%s\". Give a number."
              .formatted(input, fill));
    }
    DType dtype =
        Schemas.column(Schemas.field(data.schema(), input)).spec().dtype().orElse(DType.FLOAT64);
    try {
      Cast.scalar(new BigDecimal(number), dtype);
    } catch (TensorException e) {
      throw Failures.inColumn(input, e);
    }
    return new Impute(
        input,
        output,
        new StatisticLayout(null, Stages.rowShape(data, input)),
        List.of(number),
        false);
  }
}
