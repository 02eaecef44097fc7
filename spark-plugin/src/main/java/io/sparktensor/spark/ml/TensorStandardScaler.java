package io.sparktensor.spark.ml;

import io.sparktensor.DType;
import io.sparktensor.internal.preprocess.Moments;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;

/** Scales numbers, vectors and tensors to a mean of 0 and a deviation of 1, in one pass. */
public final class TensorStandardScaler extends TensorScaler<TensorStandardScaler> {
  /** Creates a stage with a random uid. */
  public TensorStandardScaler() {
    this(Stages.uid(TensorStandardScaler.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public TensorStandardScaler(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<TensorStandardScaler> read() {
    return new DefaultParamsReader<>();
  }

  @Override
  PreprocessingStep scaling(Moments moments, String output, DType result) {
    return moments.standardizing(output, result);
  }
}
