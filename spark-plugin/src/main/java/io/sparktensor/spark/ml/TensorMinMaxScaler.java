package io.sparktensor.spark.ml;

import io.sparktensor.DType;
import io.sparktensor.internal.preprocess.Moments;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;

/** Scales numbers, vectors and tensors so that the fitted rows lie from 0 to 1, in one pass. */
public final class TensorMinMaxScaler extends TensorScaler<TensorMinMaxScaler> {
  /** Creates a stage with a random uid. */
  public TensorMinMaxScaler() {
    this(Stages.uid(TensorMinMaxScaler.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public TensorMinMaxScaler(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<TensorMinMaxScaler> read() {
    return new DefaultParamsReader<>();
  }

  @Override
  PreprocessingStep scaling(Moments moments, String output, DType result) {
    return moments.toUnitRange(output, result);
  }
}
