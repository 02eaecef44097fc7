package io.sparktensor.spark.ml;

import io.sparktensor.internal.preprocess.EncodeEach;
import io.sparktensor.internal.preprocess.Hash;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.ml.StepSchemas;
import io.sparktensor.spark.internal.schema.Schemas;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.ml.param.IntParam;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/**
 * Turns any number of categories into ids: the CRC-32 of a value's text in UTF-8, modulo the number
 * of buckets. An array gives ragged ids. Fitting reads only the schema.
 */
public final class TensorHashingEncoder extends CategoryEstimator<TensorHashingEncoder> {
  private final IntParam buckets = new IntParam(this, "buckets", "how many ids there are");

  /** Creates a stage with a random uid. */
  public TensorHashingEncoder() {
    this(Stages.uid(TensorHashingEncoder.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public TensorHashingEncoder(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<TensorHashingEncoder> read() {
    return new DefaultParamsReader<>();
  }

  /** Returns the param that {@link #setBuckets} sets. */
  public IntParam buckets() {
    return buckets;
  }

  /** Sets how many ids there are. It has no default. */
  public TensorHashingEncoder setBuckets(int value) {
    set(buckets, value);
    return this;
  }

  @Override
  Preprocessor fitSteps(Dataset<Row> data, List<String> inputs, List<String> outputs) {
    int count = (Integer) Stages.required(this, buckets);

    List<PreprocessingStep> steps = new ArrayList<>();
    for (String input : inputs) {
      Hash hash = new Hash(input, outputs.get(steps.size()), count, keepsUnknown());
      boolean each = StepSchemas.holdsArrays(Schemas.field(data.schema(), input));
      steps.add(each ? new EncodeEach(hash) : hash);
    }
    return ModelInternals.preprocessor(steps);
  }
}
