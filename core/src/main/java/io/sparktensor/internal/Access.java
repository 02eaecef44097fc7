package io.sparktensor.internal;

import io.sparktensor.Batch;
import io.sparktensor.LoaderState;
import io.sparktensor.Tensor;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.Scope;
import io.sparktensor.internal.prep.Operation;
import io.sparktensor.internal.tensor.View;
import io.sparktensor.ml.Preprocessor;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.List;
import java.util.Map;

/** Lets the other modules see inside the public classes without making their insides public. */
@SuppressWarnings("unchecked")
public final class Access {
  private static final MethodHandle NEW_TENSOR;
  private static final MethodHandle TENSOR_VIEW;
  private static final MethodHandle NEW_BATCH;
  private static final MethodHandle BATCH_COLUMNS;
  private static final MethodHandle BATCH_SCOPE;
  private static final MethodHandle BATCH_WITH;
  private static final MethodHandle NEW_PREPROCESSOR;
  private static final MethodHandle PREPROCESSOR_STEPS;
  private static final MethodHandle NEW_STATE;
  private static final MethodHandle STATE_DATA;
  private static final MethodHandle STATE_OPTIONS;

  static {
    try {
      MethodHandles.Lookup inside =
          MethodHandles.privateLookupIn(Tensor.class, MethodHandles.lookup());
      NEW_TENSOR =
          inside.findConstructor(Tensor.class, MethodType.methodType(void.class, View.class));
      TENSOR_VIEW = inside.findGetter(Tensor.class, "view", View.class);
      NEW_BATCH =
          inside.findConstructor(
              Batch.class, MethodType.methodType(void.class, List.class, Scope.class));
      BATCH_COLUMNS = inside.findGetter(Batch.class, "columns", List.class);
      BATCH_SCOPE = inside.findGetter(Batch.class, "scope", Scope.class);
      BATCH_WITH =
          inside.findVirtual(Batch.class, "with", MethodType.methodType(Batch.class, Column.class));
      MethodHandles.Lookup ml =
          MethodHandles.privateLookupIn(Preprocessor.class, MethodHandles.lookup());
      NEW_PREPROCESSOR =
          ml.findConstructor(Preprocessor.class, MethodType.methodType(void.class, List.class));
      PREPROCESSOR_STEPS = ml.findGetter(Preprocessor.class, "steps", List.class);
      NEW_STATE =
          inside.findConstructor(
              LoaderState.class,
              MethodType.methodType(void.class, int.class, long.class, String.class, Map.class));
      STATE_DATA = inside.findGetter(LoaderState.class, "data", String.class);
      STATE_OPTIONS = inside.findGetter(LoaderState.class, "options", Map.class);
    } catch (ReflectiveOperationException e) {
      throw new ExceptionInInitializerError(e);
    }
  }

  private Access() {}

  public static Tensor tensor(View view) {
    return call(() -> (Tensor) NEW_TENSOR.invokeExact(view));
  }

  public static View view(Tensor tensor) {
    return call(() -> (View) TENSOR_VIEW.invokeExact(tensor));
  }

  public static Batch batch(List<Column> columns, Scope scope) {
    return call(() -> (Batch) NEW_BATCH.invokeExact(columns, scope));
  }

  public static List<Column> columns(Batch batch) {
    return call(() -> (List<Column>) BATCH_COLUMNS.invokeExact(batch));
  }

  public static Scope scope(Batch batch) {
    return call(() -> (Scope) BATCH_SCOPE.invokeExact(batch));
  }

  public static Batch with(Batch batch, Column column) {
    return call(() -> (Batch) BATCH_WITH.invokeExact(batch, column));
  }

  public static Preprocessor preprocessor(List<Operation> steps) {
    return call(() -> (Preprocessor) NEW_PREPROCESSOR.invokeExact(steps));
  }

  public static List<Operation> steps(Preprocessor preprocessor) {
    return call(() -> (List<Operation>) PREPROCESSOR_STEPS.invokeExact(preprocessor));
  }

  public static LoaderState state(int epoch, long step, String data, Map<String, String> options) {
    return call(() -> (LoaderState) NEW_STATE.invokeExact(epoch, step, data, options));
  }

  public static String stateData(LoaderState state) {
    return call(() -> (String) STATE_DATA.invokeExact(state));
  }

  public static Map<String, String> stateOptions(LoaderState state) {
    return call(() -> (Map<String, String>) STATE_OPTIONS.invokeExact(state));
  }

  private interface Invocation<T> {
    T invoke() throws Throwable;
  }

  private static <T> T call(Invocation<T> invocation) {
    try {
      return invocation.invoke();
    } catch (Throwable e) {
      throw Failures.rethrow(e);
    }
  }
}
