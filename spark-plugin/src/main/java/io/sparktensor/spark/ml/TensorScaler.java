package io.sparktensor.spark.ml;

import io.sparktensor.DType;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.preprocess.Moments;
import io.sparktensor.internal.preprocess.NumericColumn;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.ml.StepSchemas;
import java.util.List;
import org.apache.spark.ml.param.IntParam;
import org.apache.spark.ml.param.Param;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;

/**
 * Shifts and scales each element or channel by its statistics. It fits those in one pass, which
 * ignores nulls and NaNs. A constant becomes 0.
 */
public abstract class TensorScaler<S extends TensorScaler<S>> extends ColumnEstimator<S> {
  private final IntParam axis =
      new IntParam(
          this,
          "axis",
          "the axis of the channels, such as -1, for one statistic each; by default there is one for each element");
  private final Param<String> dtype =
      new Param<>(this, "dtype", "the result's dtype; float32 by default");

  TensorScaler(String uid) {
    super(uid);
  }

  abstract PreprocessingStep scaling(Moments moments, String output, DType result);

  /** Returns the param that {@link #setAxis} sets. */
  public IntParam axis() {
    return axis;
  }

  /**
   * Sets the axis of the channels, such as -1, for one statistic each; by default there is one for
   * each element.
   */
  @SuppressWarnings("unchecked")
  public S setAxis(int value) {
    return (S) set(axis, value);
  }

  /** Returns the param that {@link #setDtype} sets. */
  public Param<String> dtype() {
    return dtype;
  }

  /** Sets the result's dtype; float32 by default. */
  @SuppressWarnings("unchecked")
  public S setDtype(DType value) {
    return (S) set(dtype, value.toString());
  }

  @Override
  Preprocessor fitSteps(Dataset<Row> data, List<String> inputs, List<String> outputs) {
    return Stages.fit(
        data,
        inputs,
        outputs,
        name -> new Moments(name, isSet(axis) ? (Integer) getOrDefault(axis) : null),
        (moments, output) ->
            ModelInternals.scaler(scaling(moments, output, result()), output, moments));
  }

  @Override
  ColumnType resultType(StructField field, String output) {
    ColumnType input = StepSchemas.asNumbers(field);
    return NumericColumn.like(input, output, input.spec().withDType(result()));
  }

  private DType result() {
    return DType.parse(Stages.value(this, dtype, "float32"));
  }
}
