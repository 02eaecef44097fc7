package io.sparktensor;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.Serializer;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.dataset.Mixture;
import io.sparktensor.internal.dataset.OpenedDataset;
import io.sparktensor.internal.image.ImageProgram;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.TensorView;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Wraps internal objects in the public classes of this package, and unwraps them. It is public only
 * for spark-tensor's other packages, and may change in any release.
 *
 * @hidden
 */
@SuppressWarnings("InvalidBlockTag") // Javadoc does allow @hidden on a class.
public final class Internals {
  private Internals() {}

  public static Tensor tensor(TensorView view) {
    return new Tensor(view);
  }

  public static TensorView view(Tensor tensor) {
    return tensor.view;
  }

  public static List<@Nullable TensorView> views(List<? extends @Nullable Tensor> rows) {
    return rows.stream().<@Nullable TensorView>map(row -> row == null ? null : row.view).toList();
  }

  public static Batch batch(BatchColumns columns) {
    return new Batch(columns);
  }

  public static BatchColumns columns(Batch batch) {
    return batch.columns;
  }

  public static RaggedChunk chunk(Ragged rows) {
    return rows.chunk;
  }

  public static Snapshot snapshot(OpenedDataset dataset) {
    return new Snapshot(dataset);
  }

  public static OpenedDataset dataset(Snapshot snapshot) {
    return snapshot.dataset;
  }

  public static Mixture mixture(Recipe recipe) {
    return recipe.mixture;
  }

  public static ImageProgram program(ImageSteps steps) {
    return steps.program;
  }

  public static LoaderState state(ResumeState state) {
    return new LoaderState(state);
  }

  /** Returns a user's value as a column holds it. */
  public static @Nullable Object unwrap(@Nullable Object value) {
    return value instanceof Tensor tensor ? tensor.view : value;
  }

  /** Returns a column's values as users see them. */
  public static List<@Nullable Object> values(Column column) {
    return column.values().stream()
        .<@Nullable Object>map(value -> value instanceof TensorView view ? tensor(view) : value)
        .toList();
  }

  /**
   * Has Kryo write a tensor as its cell. Only Kryo loads this class, so Kryo stays optional.
   *
   * @hidden
   */
  public static final class TensorSerializer extends Serializer<Tensor> {
    public TensorSerializer() {
      setImmutable(true);
    }

    @Override
    public void write(Kryo kryo, Output output, Tensor tensor) {
      byte[] cell = Cells.encode(tensor.view);
      output.writeVarInt(cell.length, true);
      output.writeBytes(cell);
    }

    @Override
    public Tensor read(Kryo kryo, Input input, Class<Tensor> type) {
      return new Tensor(Cells.decode(input.readBytes(input.readVarInt(true))));
    }
  }
}
