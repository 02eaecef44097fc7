package io.sparktensor.internal.face;

import io.sparktensor.Batch;
import io.sparktensor.ImageSteps;
import io.sparktensor.LoaderState;
import io.sparktensor.Ragged;
import io.sparktensor.Recipe;
import io.sparktensor.Snapshot;
import io.sparktensor.Tensor;
import io.sparktensor.internal.Hidden;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.dataset.State;
import io.sparktensor.internal.image.ImageProgram;
import io.sparktensor.internal.snapshot.Mixture;
import io.sparktensor.internal.snapshot.Opened;
import io.sparktensor.internal.tensor.View;
import java.lang.invoke.MethodHandle;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Converts between public classes and what they are faces of, without making that public. Only code
 * that calls a user's function, or is called by a user, needs it.
 */
public final class Faces {
  private static final MethodHandle NEW_TENSOR = Hidden.constructor(Tensor.class, View.class);
  private static final MethodHandle NEW_BATCH = Hidden.constructor(Batch.class, Table.class);
  private static final MethodHandle NEW_STATE = Hidden.constructor(LoaderState.class, State.class);
  private static final MethodHandle VIEW = Hidden.field(Tensor.class, "view", View.class);
  private static final MethodHandle TABLE = Hidden.field(Batch.class, "table", Table.class);
  private static final MethodHandle CHUNK = Hidden.field(Ragged.class, "chunk", RaggedChunk.class);
  private static final MethodHandle NEW_SNAPSHOT = Hidden.constructor(Snapshot.class, Opened.class);
  private static final MethodHandle OPENED = Hidden.field(Snapshot.class, "opened", Opened.class);

  private static final MethodHandle MIXTURE = Hidden.field(Recipe.class, "mixture", Mixture.class);

  private static final MethodHandle PROGRAM =
      Hidden.field(ImageSteps.class, "program", ImageProgram.class);

  private Faces() {}

  public static ImageProgram program(ImageSteps steps) {
    return Hidden.call(() -> (ImageProgram) PROGRAM.invokeExact(steps));
  }

  public static Mixture mixture(Recipe recipe) {
    return Hidden.call(() -> (Mixture) MIXTURE.invokeExact(recipe));
  }

  public static Opened opened(Snapshot snapshot) {
    return Hidden.call(() -> (Opened) OPENED.invokeExact(snapshot));
  }

  public static Snapshot snapshot(Opened opened) {
    return Hidden.call(() -> (Snapshot) NEW_SNAPSHOT.invokeExact(opened));
  }

  public static Tensor tensor(View view) {
    return Hidden.call(() -> (Tensor) NEW_TENSOR.invokeExact(view));
  }

  public static Batch batch(Table table) {
    return Hidden.call(() -> (Batch) NEW_BATCH.invokeExact(table));
  }

  public static LoaderState state(State state) {
    return Hidden.call(() -> (LoaderState) NEW_STATE.invokeExact(state));
  }

  public static View view(Tensor tensor) {
    return Hidden.call(() -> (View) VIEW.invokeExact(tensor));
  }

  public static Table table(Batch batch) {
    return Hidden.call(() -> (Table) TABLE.invokeExact(batch));
  }

  public static RaggedChunk chunk(Ragged rows) {
    return Hidden.call(() -> (RaggedChunk) CHUNK.invokeExact(rows));
  }

  public static List<@Nullable View> views(List<? extends @Nullable Tensor> rows) {
    return rows.stream().<@Nullable View>map(row -> row == null ? null : view(row)).toList();
  }

  /** Returns a user's value as a column holds it. */
  public static @Nullable Object inside(@Nullable Object value) {
    return value instanceof Tensor tensor ? view(tensor) : value;
  }

  /** Returns a column's values as users see them. */
  public static List<@Nullable Object> values(Column column) {
    return column.values().stream()
        .<@Nullable Object>map(value -> value instanceof View view ? tensor(view) : value)
        .toList();
  }
}
