package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.UserClasses;
import io.sparktensor.internal.column.BatchColumns;
import org.jspecify.annotations.Nullable;

/** A user's Java batch function. Only its class's name is ever stored. */
public final class UserFunction implements PreprocessingStep {
  private final @Nullable String className;
  private final @Nullable TensorFunction<Batch, Batch> given;
  private transient volatile @Nullable TensorFunction<Batch, Batch> made;

  @JsonCreator(mode = JsonCreator.Mode.PROPERTIES)
  public UserFunction(@JsonProperty("class") String className) {
    this.className = className;
    this.given = null;
  }

  public UserFunction(TensorFunction<Batch, Batch> function) {
    this.className = null;
    this.given = function;
  }

  @JsonProperty("class")
  public String className() {
    if (className == null) {
      throw new TensorException(
          "A lambda or an object cannot be saved, since a server loads no Java code from a model. Give the mapper a public class with a constructor of no arguments; or save without it, and apply it to the DataFrame before predicting.");
    }
    return className;
  }

  /** Returns the function, which the first call creates. Throws if its class is missing. */
  @SuppressWarnings("unchecked")
  public TensorFunction<Batch, Batch> function() {
    TensorFunction<Batch, Batch> function = given == null ? made : given;
    if (function == null) {
      function = UserClasses.create(className(), TensorFunction.class);
      made = function;
    }
    return function;
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    try {
      Batch result = function().apply(Internals.batch(batch));
      if (result == null) {
        throw new TensorException("The mapper's function returned null. Return a Batch.");
      }
      return Internals.columns(result);
    } catch (Exception e) {
      throw Failures.rethrow(e);
    }
  }
}
