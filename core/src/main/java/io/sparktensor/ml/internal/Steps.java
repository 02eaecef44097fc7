package io.sparktensor.ml.internal;

import io.sparktensor.internal.Hidden;
import io.sparktensor.internal.prep.Operation;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import java.lang.invoke.MethodHandle;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Converts between a preprocessor and its steps. */
@SuppressWarnings("unchecked")
public final class Steps {
  private static final MethodHandle NEW = Hidden.constructor(Preprocessor.class, List.class);
  private static final MethodHandle STEPS = Hidden.field(Preprocessor.class, "steps", List.class);

  private static final MethodHandle PYTHON =
      Hidden.field(SavedModel.class, "python", PythonSettings.class);

  private static final MethodHandle TRUSTING =
      Hidden.method(SavedModel.class, "trusting", PythonSettings.class);

  private Steps() {}

  public static SavedModel trusting(SavedModel model, PythonSettings settings) {
    return Hidden.call(() -> (SavedModel) TRUSTING.invokeExact(model, settings));
  }

  /** Returns null unless a model's code is trusted. */
  @SuppressWarnings("NullAway") // Hidden.call has one type for all handles.
  public static @Nullable PythonSettings python(SavedModel model) {
    return Hidden.call(() -> (PythonSettings) PYTHON.invokeExact(model));
  }

  public static Preprocessor preprocessor(List<Operation> steps) {
    return Hidden.call(() -> (Preprocessor) NEW.invokeExact(steps));
  }

  public static List<Operation> of(Preprocessor preprocessor) {
    return Hidden.call(() -> (List<Operation>) STEPS.invokeExact(preprocessor));
  }
}
