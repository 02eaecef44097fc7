package io.sparktensor.internal;

import io.sparktensor.Batch;
import io.sparktensor.Tensor;
import io.sparktensor.internal.batch.Column;
import io.sparktensor.internal.batch.Scope;
import io.sparktensor.internal.tensor.View;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.List;

/** Lets the other modules see inside the public classes without making their insides public. */
public final class Access {
  private static final MethodHandle NEW_TENSOR;
  private static final MethodHandle TENSOR_VIEW;
  private static final MethodHandle NEW_BATCH;
  private static final MethodHandle BATCH_COLUMNS;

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
    } catch (ReflectiveOperationException e) {
      throw new ExceptionInInitializerError(e);
    }
  }

  private Access() {}

  public static Tensor tensor(View view) {
    try {
      return (Tensor) NEW_TENSOR.invokeExact(view);
    } catch (Throwable e) {
      throw Failures.rethrow(e);
    }
  }

  public static View view(Tensor tensor) {
    try {
      return (View) TENSOR_VIEW.invokeExact(tensor);
    } catch (Throwable e) {
      throw Failures.rethrow(e);
    }
  }

  public static Batch batch(List<Column> columns, Scope scope) {
    try {
      return (Batch) NEW_BATCH.invokeExact(columns, scope);
    } catch (Throwable e) {
      throw Failures.rethrow(e);
    }
  }

  @SuppressWarnings("unchecked")
  public static List<Column> columns(Batch batch) {
    try {
      return (List<Column>) BATCH_COLUMNS.invokeExact(batch);
    } catch (Throwable e) {
      throw Failures.rethrow(e);
    }
  }
}
