package io.sparktensor.ml.internal;

import io.sparktensor.internal.Hidden;
import io.sparktensor.internal.prep.Operation;
import io.sparktensor.ml.Preprocessor;
import java.lang.invoke.MethodHandle;
import java.util.List;

/** Converts between a preprocessor and its steps. */
@SuppressWarnings("unchecked")
public final class Steps {
  private static final MethodHandle NEW = Hidden.constructor(Preprocessor.class, List.class);
  private static final MethodHandle STEPS = Hidden.field(Preprocessor.class, "steps", List.class);

  private Steps() {}

  public static Preprocessor preprocessor(List<Operation> steps) {
    return Hidden.call(() -> (Preprocessor) NEW.invokeExact(steps));
  }

  public static List<Operation> of(Preprocessor preprocessor) {
    return Hidden.call(() -> (List<Operation>) STEPS.invokeExact(preprocessor));
  }
}
