package io.sparktensor.spark.ml;

import io.sparktensor.DType;
import io.sparktensor.internal.batch.ColumnType;
import io.sparktensor.internal.prep.Moments;
import io.sparktensor.internal.prep.Numbers;
import io.sparktensor.internal.prep.Operation;
import java.util.List;
import org.apache.spark.ml.param.IntParam;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Scales numbers, vectors and tensors so that the fitted rows lie from 0 to 1, in one pass. */
public final class TensorMinMaxScaler extends ColumnEstimator<TensorMinMaxScaler> {
  private final IntParam axis =
      new IntParam(
          this,
          "axis",
          "the axis of the channels, such as -1, for one statistic each; by default there is one for each element");
  private final Param<String> dtype =
      new Param<>(this, "dtype", "the result's dtype; float32 by default");

  public TensorMinMaxScaler() {
    this(Stages.uid(TensorMinMaxScaler.class));
  }

  public TensorMinMaxScaler(String uid) {
    super(uid);
  }

  public static MLReader<TensorMinMaxScaler> read() {
    return new DefaultParamsReader<>();
  }

  public IntParam axis() {
    return axis;
  }

  /**
   * Sets the axis of the channels, such as -1, for one statistic each; by default there is one for
   * each element.
   */
  public TensorMinMaxScaler setAxis(int value) {
    set(axis, value);
    return this;
  }

  public Param<String> dtype() {
    return dtype;
  }

  /** Sets the result's dtype; float32 by default. */
  public TensorMinMaxScaler setDtype(DType value) {
    set(dtype, value.toString());
    return this;
  }

  @Override
  List<Operation> learn(Dataset<Row> data, List<String> inputs, List<String> outputs) {
    return Stages.fit(
        data,
        inputs,
        outputs,
        name -> new Moments(name, isSet(axis) ? (Integer) getOrDefault(axis) : null),
        (moments, output) ->
            moments.toUnitRange(output, DType.parse(Stages.value(this, dtype, "float32"))));
  }

  @Override
  ColumnType draft(ColumnType input, String output) {
    return Numbers.like(
        input, output, input.spec().withDType(DType.parse(Stages.value(this, dtype, "float32"))));
  }
}
