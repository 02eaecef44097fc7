package io.sparktensor.spark.ml;

import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.ml.StepSchemas;
import org.apache.spark.ml.Transformer;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.DefaultParamsWritable;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructType;

/** A preprocessor that needs no fitting. Its subclasses are those of this package. */
public abstract class TensorTransformer extends Transformer implements DefaultParamsWritable {
  private final String uid;

  TensorTransformer(String uid) {
    this.uid = uid;
  }

  /** Returns this stage's steps in a form that runs without Spark. */
  public abstract Preprocessor preprocessor();

  @Override
  public String uid() {
    return uid;
  }

  @Override
  public Dataset<Row> transform(Dataset<?> data) {
    return Stages.transform(data.toDF(), preprocessor());
  }

  @Override
  public StructType transformSchema(StructType schema) {
    return StepSchemas.transformSchema(schema, preprocessor());
  }

  @Override
  public TensorTransformer copy(ParamMap extra) {
    return defaultCopy(extra);
  }
}
