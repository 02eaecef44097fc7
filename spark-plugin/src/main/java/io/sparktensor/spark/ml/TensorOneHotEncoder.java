package io.sparktensor.spark.ml;

import io.sparktensor.DType;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import java.util.List;
import org.apache.spark.ml.param.BooleanParam;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;

/**
 * Turns strings, integers, decimals or booleans into float32 tensors with a 1 for their category.
 * An array gets a 1 for each of its elements. Up to 1,000,000 categories are numbered in ascending
 * order.
 */
public final class TensorOneHotEncoder extends ColumnEstimator<TensorOneHotEncoder> {
  private final BooleanParam keepUnknown =
      new BooleanParam(
          this,
          "keepUnknown",
          "whether a null or a value that was not fitted gives all zeros; by default it is an error");

  /** Creates a stage with a random uid. */
  public TensorOneHotEncoder() {
    this(Stages.uid(TensorOneHotEncoder.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public TensorOneHotEncoder(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<TensorOneHotEncoder> read() {
    return new DefaultParamsReader<>();
  }

  /** Returns the param that {@link #setKeepUnknown} sets. */
  public BooleanParam keepUnknown() {
    return keepUnknown;
  }

  /**
   * Sets whether a null or a value that was not fitted gives all zeros; by default it is an error.
   */
  public TensorOneHotEncoder setKeepUnknown(boolean value) {
    set(keepUnknown, value);
    return this;
  }

  @Override
  List<PreprocessingStep> fitSteps(Dataset<Row> data, List<String> inputs, List<String> outputs) {
    return Stages.fit(
        data,
        inputs,
        outputs,
        name -> Stages.frequencies(data, name),
        (counts, output) ->
            counts.encoding(output, true, (Boolean) Stages.value(this, keepUnknown, false)));
  }

  @Override
  ColumnType resultType(StructField input, String output) {
    return ColumnType.tensor(output, TensorSpec.of(TensorKind.FIXED).withDType(DType.FLOAT32));
  }
}
