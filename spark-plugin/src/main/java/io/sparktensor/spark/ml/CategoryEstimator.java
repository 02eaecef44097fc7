package io.sparktensor.spark.ml;

import io.sparktensor.DType;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.preprocess.Frequencies;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.ml.StepSchemas;
import io.sparktensor.spark.internal.schema.Schemas;
import java.util.List;
import org.apache.spark.ml.param.BooleanParam;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;

/** A stage that encodes categories: strings, integers, decimals or booleans, or arrays of those. */
public abstract class CategoryEstimator<S extends CategoryEstimator<S>> extends ColumnEstimator<S> {
  private final BooleanParam keepUnknown =
      new BooleanParam(
          this,
          "keepUnknown",
          "whether a null or a value that was not fitted is encoded; by default it is an error");

  CategoryEstimator(String uid) {
    super(uid);
  }

  /** Returns the param that {@link #setKeepUnknown} sets. */
  public BooleanParam keepUnknown() {
    return keepUnknown;
  }

  /**
   * Sets whether a null or a value that was not fitted is encoded; by default it is an error. Its
   * id is the number of categories or buckets, and its one-hot tensor is all zeros.
   */
  @SuppressWarnings("unchecked")
  public S setKeepUnknown(boolean value) {
    return (S) set(keepUnknown, value);
  }

  boolean keepsUnknown() {
    return (Boolean) Stages.value(this, keepUnknown, false);
  }

  boolean isOneHot() {
    return false;
  }

  @Override
  Preprocessor fitSteps(Dataset<Row> data, List<String> inputs, List<String> outputs) {
    return Stages.fit(
        data,
        inputs,
        outputs,
        name -> new Frequencies(name, StepSchemas.holdsArrays(Schemas.field(data.schema(), name))),
        (counts, output) -> Stages.only(counts.encoding(output, isOneHot(), keepsUnknown())));
  }

  @Override
  ColumnType resultType(StructField input, String output) {
    if (isOneHot()) {
      return ColumnType.tensor(output, TensorSpec.of(TensorKind.FIXED).withDType(DType.FLOAT32));
    }
    return StepSchemas.holdsArrays(input)
        ? ColumnType.tensor(output, TensorSpec.ragged(DType.INT64, TensorSpec.ANY))
        : new ColumnType(output, ColumnType.Form.NUMBER, TensorSpec.fixed(DType.INT64), null);
  }
}
