package io.sparktensor.spark.ml;

import io.sparktensor.DType;
import io.sparktensor.internal.preprocess.Scale;
import io.sparktensor.internal.preprocess.StatisticLayout;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.ml.param.DoubleArrayParam;
import org.apache.spark.ml.param.IntParam;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;

/** Computes {@code (x - mean) / std} with given values: one of each, or one for each channel. */
public final class TensorNormalizer extends TensorTransformer {
  private final Param<String> inputCol = new Param<>(this, "inputCol", "the column to read");
  private final Param<String> outputCol =
      new Param<>(this, "outputCol", "the result's name; by default it replaces the input");
  private final DoubleArrayParam mean = new DoubleArrayParam(this, "mean", "what is subtracted");
  private final DoubleArrayParam std = new DoubleArrayParam(this, "std", "what divides");
  private final IntParam axis =
      new IntParam(this, "axis", "the axis of the channels; by default the last");
  private final Param<String> dtype =
      new Param<>(this, "dtype", "the result's dtype; float32 by default");

  /** Creates a stage with a random uid. */
  public TensorNormalizer() {
    this(Stages.uid(TensorNormalizer.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public TensorNormalizer(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<TensorNormalizer> read() {
    return new DefaultParamsReader<>();
  }

  /** Returns the param that {@link #setInputCol} sets. */
  public Param<String> inputCol() {
    return inputCol;
  }

  /** Sets the column to read. */
  public TensorNormalizer setInputCol(String value) {
    set(inputCol, value);
    return this;
  }

  /** Returns the param that {@link #setOutputCol} sets. */
  public Param<String> outputCol() {
    return outputCol;
  }

  /** Sets the result's name; by default it replaces the input. */
  public TensorNormalizer setOutputCol(String value) {
    set(outputCol, value);
    return this;
  }

  /** Returns the param that {@link #setMean} sets. */
  public DoubleArrayParam mean() {
    return mean;
  }

  /** Sets the mean to subtract: one value, or one for each channel. */
  public TensorNormalizer setMean(double... value) {
    set(mean, value);
    return this;
  }

  /** Returns the param that {@link #setStd} sets. */
  public DoubleArrayParam std() {
    return std;
  }

  /** Sets the deviation to divide by, with as many values as the mean. */
  public TensorNormalizer setStd(double... value) {
    set(std, value);
    return this;
  }

  /** Returns the param that {@link #setAxis} sets. */
  public IntParam axis() {
    return axis;
  }

  /** Sets the axis of the channels; by default the last. */
  public TensorNormalizer setAxis(int value) {
    set(axis, value);
    return this;
  }

  /** Returns the param that {@link #setDtype} sets. */
  public Param<String> dtype() {
    return dtype;
  }

  /** Sets the result's dtype; float32 by default. */
  public TensorNormalizer setDtype(DType value) {
    set(dtype, value.toString());
    return this;
  }

  @Override
  public Preprocessor preprocessor() {
    String input = Stages.required(this, inputCol);
    List<Double> shift = Arrays.stream(Stages.required(this, mean)).boxed().toList();
    StatisticLayout layout =
        shift.size() == 1
            ? StatisticLayout.SCALAR
            : new StatisticLayout((Integer) Stages.value(this, axis, -1), List.of(shift.size()));
    return ModelInternals.preprocessor(
        List.of(
            new Scale(
                input,
                Stages.value(this, outputCol, input),
                DType.parse(Stages.value(this, dtype, "float32")),
                layout,
                shift,
                Arrays.stream(Stages.required(this, std)).boxed().toList())));
  }
}
