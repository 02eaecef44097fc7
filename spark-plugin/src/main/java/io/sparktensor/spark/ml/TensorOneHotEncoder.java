package io.sparktensor.spark.ml;

import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;

/**
 * Turns strings, integers, decimals or booleans into float32 tensors with a 1 for their category.
 * An array gets a 1 for each of its elements. Up to 1,000,000 categories are numbered in ascending
 * order.
 */
public final class TensorOneHotEncoder extends CategoryEstimator<TensorOneHotEncoder> {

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

  @Override
  boolean isOneHot() {
    return true;
  }
}
