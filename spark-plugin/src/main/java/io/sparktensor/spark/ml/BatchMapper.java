package io.sparktensor.spark.ml;

import io.sparktensor.Batch;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.preprocess.UserFunction;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import java.util.List;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.ml.util.MLWriter;
import org.jspecify.annotations.Nullable;

/**
 * Applies a batch function of yours. Given as a class, it can be saved and served; given as a
 * lambda or an object, it works on DataFrames alone. Its columns come from a sample run.
 */
public final class BatchMapper extends TensorTransformer {
  private final Param<String> functionClass =
      new Param<>(
          this,
          "functionClass",
          "the function, as a public class with a constructor of no arguments");

  /** Creates a stage with a random uid. */
  public BatchMapper() {
    this(Stages.uid(BatchMapper.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public BatchMapper(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<BatchMapper> read() {
    return new DefaultParamsReader<>();
  }

  /** Returns the param that {@link #setFunctionClass} sets. */
  public Param<String> functionClass() {
    return functionClass;
  }

  /** Sets the function, as a public class with a constructor of no arguments. */
  public BatchMapper setFunctionClass(Class<? extends TensorFunction<Batch, Batch>> value) {
    set(functionClass, value.getName());
    return this;
  }

  private @Nullable TensorFunction<Batch, Batch> function;

  /** Sets the function, as a lambda or an object. Such a mapper cannot be saved or served. */
  public BatchMapper setFunction(TensorFunction<Batch, Batch> value) {
    function = value;
    clear(functionClass);
    return this;
  }

  @Override
  public Preprocessor preprocessor() {
    return ModelInternals.preprocessor(
        List.of(
            function == null || isSet(functionClass)
                ? new UserFunction(Stages.required(this, functionClass))
                : new UserFunction(function)));
  }

  @Override
  public BatchMapper copy(ParamMap extra) {
    BatchMapper copy = defaultCopy(extra);
    copy.function = function;
    return copy;
  }

  @Override
  public MLWriter write() {
    preprocessor().toJson();
    return super.write();
  }
}
