package io.sparktensor.torch.internal.load;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.sparktensor.Internals;
import io.sparktensor.Padding;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.PaddedRows;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.image.ImageProgram;
import io.sparktensor.internal.load.HostBatch;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchPadded;
import io.sparktensor.torch.TorchRagged;
import io.sparktensor.torch.internal.DjlArrays;
import io.sparktensor.torch.internal.DjlTypes;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** A staged batch as DJL arrays. */
final class DeviceBatch implements TorchBatch {

  private final BiFunction<NDManager, TensorView, NDArray> upload;
  private final boolean viewsHost;
  private final NDManager manager;
  private final HostBatch host;
  private final Consumer<DeviceBatch> onClose;
  private final List<NDArray> arrays = new ArrayList<>();
  private final Map<String, NDArray> masks = new HashMap<>();
  private final @Nullable Object result;
  private final AtomicBoolean closed = new AtomicBoolean();

  /** With {@code viewsHost}, the arrays share the host batch's memory, and this closes it. */
  DeviceBatch(
      HostBatch host,
      BiFunction<NDManager, TensorView, NDArray> upload,
      boolean viewsHost,
      NDManager parent,
      Consumer<DeviceBatch> onClose) {

    this.host = host;
    this.upload = upload;
    this.viewsHost = viewsHost;
    this.manager = parent.newSubManager();
    this.onClose = onClose;
    this.result = HostBatch.transform(host.result(), "", (name, leaf) -> move(leaf));
    host.masks().forEach((name, mask) -> masks.put(name, upload(mask)));
  }

  HostBatch host() {
    return host;
  }

  @Override
  public int rows() {
    return host.rows();
  }

  @Override
  public NDArray get() {
    if (result() instanceof NDArray array) {
      return array;
    }
    Set<?> names = columns().keySet();
    if (names.size() != 1) {
      throw new TensorException("This batch has the columns " + names + ". Name the one to get.");
    }
    return get(String.valueOf(names.iterator().next()));
  }

  @Override
  public NDArray get(String name) {
    return columns().get(name) instanceof TorchPadded padded
        ? padded.values()
        : column(name, NDArray.class);
  }

  @Override
  public NDArray mask(String name) {
    NDArray mask =
        column(name, Object.class) instanceof TorchPadded padded ? padded.mask() : masks.get(name);
    if (mask == null) {
      throw new TensorException(
          "Column \"%s\" has no mask. Give the loader fill(\"%<s\", value) or a padding for it."
              .formatted(name));
    }
    return mask;
  }

  @Override
  public TorchRagged ragged(String name) {
    return column(name, TorchRagged.class);
  }

  @Override
  public TorchPadded padded(String name) {
    return column(name, TorchPadded.class);
  }

  @Override
  public <T> List<@Nullable T> values(String name, Class<T> type) {
    return Checks.allOf(name, (List<?>) column(name, List.class), type);
  }

  @Override
  public @Nullable Object result() {
    if (closed.get()) {
      throw new TensorException(
          "This batch is closed. Use it before you close it or its iterator.");
    }
    return result;
  }

  @Override
  public NDManager manager() {
    return manager;
  }

  @Override
  public void close() {
    if (closed.compareAndSet(false, true)) {
      // Also those that were attached elsewhere: their buffers are about to be reused.
      arrays.forEach(NDArray::close);
      manager.close();
      if (viewsHost) {
        host.close();
      }
      onClose.accept(this);
    }
  }

  private Map<?, ?> columns() {
    if (result() instanceof Map<?, ?> map) {
      return map;
    }
    throw new TensorException(
        "The collate function returned no map, so this batch has no named columns. Use result().");
  }

  private <T> T column(String name, Class<T> form) {
    Object value = columns().get(name);
    if (value == null) {
      throw Checks.noColumn(name, columns().keySet());
    }
    if (!form.isInstance(value)) {
      String way =
          value instanceof NDArray
              ? "get"
              : value instanceof TorchRagged
                  ? "ragged"
                  : value instanceof TorchPadded
                      ? "padded"
                      : value instanceof List
                          ? "values; for an array, cast decimals to double, and have a transform return a Tensor"
                          : "result";
      throw new TensorException(
          "Column \"%s\" is no %s in this batch. Read it with %s."
              .formatted(name, form.getSimpleName(), way));
    }
    return form.cast(value);
  }

  private Object move(Object leaf) {
    if (leaf instanceof TensorView view) {
      return upload(view);
    }
    if (leaf instanceof HostBatch.RawImages images) {
      return normalized(images);
    }
    if (leaf instanceof PaddedRows padded) {
      return new TorchPadded(
          upload(padded.values()), upload(padded.mask()), upload(padded.lengths()));
    }
    if (leaf instanceof HostBatch.StagedRagged ragged) {
      TensorView starts = ragged.offsets().slice(0, 0, ragged.rowShapes().rows());
      return new DeviceRagged(
          upload(ragged.values()),
          upload(ragged.offsets()),
          upload(starts),
          upload(ragged.shapes()),
          ragged);
    }
    return leaf;
  }

  private NDArray normalized(HostBatch.RawImages images) {
    ImageProgram steps = images.steps();
    float[] scale = new float[steps.channels()];
    float[] shift = new float[steps.channels()];
    for (int channel = 0; channel < scale.length; channel++) {
      shift[channel] = (float) steps.normalized(channel, 0);
      scale[channel] = (float) (steps.normalized(channel, 1) - steps.normalized(channel, 0));
    }
    Shape shape = steps.channelsLast() ? new Shape(scale.length) : new Shape(scale.length, 1, 1);
    try (NDManager scratch = manager.newSubManager()) {
      NDArray floats = upload.apply(scratch, images.pixels()).toType(DataType.FLOAT32, false);
      floats.muli(scratch.create(scale, shape)).addi(scratch.create(shift, shape));
      NDArray result = floats.toType(DjlTypes.toDjl(images.dtype()), false);
      result.attach(manager);
      arrays.add(result);
      return result;
    }
  }

  private NDArray upload(TensorView view) {
    NDArray array = upload.apply(manager, view);
    arrays.add(array);
    return array;
  }

  private record DeviceRagged(
      NDArray values,
      NDArray offsets,
      NDArray starts,
      NDArray shapes,
      HostBatch.StagedRagged staged)
      implements TorchRagged {
    @Override
    public TorchPadded padded(Number fill) {
      TensorView flat = Internals.view(DjlArrays.toTensor(values));
      PaddedRows padded =
          Column.ofRagged("rows", new RaggedChunk(flat, staged.rowShapes(), staged.rank()))
              .pad(Padding.with(fill), null);
      return new TorchPadded(copy(padded.values()), copy(padded.mask()), copy(padded.lengths()));
    }

    private NDArray copy(TensorView view) {
      return DjlArrays.copy(view, values.getManager());
    }
  }
}
