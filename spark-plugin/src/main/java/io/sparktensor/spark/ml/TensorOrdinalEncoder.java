package io.sparktensor.spark.ml;

import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;

/**
 * Turns strings, integers, decimals or booleans into the int64 number of their category. An array
 * gives ragged ids. Up to 1,000,000 categories are numbered in ascending order.
 */
public final class TensorOrdinalEncoder extends CategoryEstimator<TensorOrdinalEncoder> {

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
}
