package io.sparktensor.ml;

import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.python.PythonSettings;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Reaches the steps and settings inside the public classes of this package. It is public only for
 * spark-tensor's other packages, and may change in any release.
 *
 * @hidden
 */
@SuppressWarnings("InvalidBlockTag") // Javadoc does allow @hidden on a class.
public final class ModelInternals {
  private ModelInternals() {}

  public static SavedModel trusting(SavedModel model, PythonSettings settings) {
    return model.trusting(settings);
  }

  /** Returns null unless the model's code is trusted. */
  public static @Nullable PythonSettings python(SavedModel model) {
    return model.python;
  }

  public static Preprocessor preprocessor(List<PreprocessingStep> steps) {
    return new Preprocessor(steps);
  }

  public static List<PreprocessingStep> steps(Preprocessor preprocessor) {
    return preprocessor.steps;
  }
}
