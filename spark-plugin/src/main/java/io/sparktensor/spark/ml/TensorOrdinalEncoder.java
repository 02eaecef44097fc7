package io.sparktensor.spark.ml;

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
 * Turns strings, integers, decimals or booleans into the int64 number of their category. An array
 * gives ragged ids. Up to 1,000,000 categories are numbered in ascending order.
 */
public final class TensorOrdinalEncoder extends ColumnEstimator<TensorOrdinalEncoder> {
  private final BooleanParam keepUnknown =
      new BooleanParam(
          this,
          "keepUnknown",
          "whether a null or a value that was not fitted gives the number of categories; by default it is an error");

  /** Creates a stage with a random uid. */
  public TensorOrdinalEncoder() {
    this(Stages.uid(TensorOrdinalEncoder.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public TensorOrdinalEncoder(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<TensorOrdinalEncoder> read() {
    return new DefaultParamsReader<>();
  }

  /** Returns the param that {@link #setKeepUnknown} sets. */
  public BooleanParam keepUnknown() {
    return keepUnknown;
  }

  /**
   * Sets whether a null or a value that was not fitted gives the number of categories; by default
   * it is an error.
   */
  public TensorOrdinalEncoder setKeepUnknown(boolean value) {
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
            counts.encoding(output, false, (Boolean) Stages.value(this, keepUnknown, false)));
  }

  @Override
  ColumnType resultType(StructField input, String output) {
    return Stages.ids(input, output);
  }
}
