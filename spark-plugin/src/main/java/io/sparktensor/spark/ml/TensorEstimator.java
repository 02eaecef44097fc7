package io.sparktensor.spark.ml;

import io.sparktensor.ml.Preprocessor;
import org.apache.spark.ml.Estimator;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.DefaultParamsWritable;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** A preprocessor that is fitted. Its subclasses are those of this package. */
public abstract class TensorEstimator extends Estimator<PreprocessorModel>
    implements DefaultParamsWritable {
  private final String uid;

  TensorEstimator(String uid) {
    this.uid = uid;
  }

  abstract Preprocessor fitSteps(Dataset<Row> data);

  @Override
  public String uid() {
    return uid;
  }

  @Override
  public PreprocessorModel fit(Dataset<?> data) {
    return new PreprocessorModel(uid, fitSteps(data.toDF())).setParent(this);
  }

  @Override
  public TensorEstimator copy(ParamMap extra) {
    return defaultCopy(extra);
  }
}
