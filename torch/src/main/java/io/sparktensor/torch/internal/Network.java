package io.sparktensor.torch.internal;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.training.ParameterStore;
import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.UserClasses;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.Scope;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.prep.Remedies;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.Weights;
import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.function.Supplier;

/** Weights in their DJL engine. */
public final class Network implements AutoCloseable {
  private final Model model;

  public Network(Weights weights, OptionalInt gpu, int threads) {
    Telemetry.optOut();
    boolean onnx = weights.kind() == Weights.Kind.ONNX;
    if (onnx && !Engine.hasEngine("OnnxRuntime")) {
      throw new TensorException(
          "DJL has no ONNX Runtime engine. Add ai.djl.onnxruntime:onnxruntime-engine to the class path.");
    }
    Device device = gpu.isEmpty() ? Device.cpu() : Device.gpu(gpu.getAsInt());
    model =
        Model.newInstance(
            "model", onnx ? device : Placement.of(gpu).device(), onnx ? "OnnxRuntime" : "PyTorch");
    try {
      if (weights.kind() == Weights.Kind.DJL) {
        if (!(UserClasses.create(weights.blockClass(), Supplier.class).get()
            instanceof Block block)) {
          throw new TensorException(
              weights.blockClass() + " gives no DJL block. Make it a Supplier<Block>.");
        }
        block.loadParameters(
            model.getNDManager(), new DataInputStream(new BufferedInputStream(weights.open())));
        model.setBlock(block);
      } else {
        loadFile(weights, gpu, threads);
      }
    } catch (IOException | MalformedModelException | RuntimeException e) {
      model.close();
      throw e instanceof TensorException refusal
          ? refusal
          : new TensorException(
              "The %s weights do not load on %s: %s. Check the device, and export them again."
                  .formatted(weights.kind(), device, Failures.rootOf(e)),
              e);
    }
  }

  /** By a path, since DJL reads a stream into memory whole before the runtime sees it. */
  private void loadFile(Weights weights, OptionalInt gpu, int threads)
      throws IOException, MalformedModelException {
    // Alone in its folder, because ONNX may name files beside it.
    Path folder = Files.createTempDirectory("spark-tensor-");
    Path file = folder.resolve("weights");
    try {
      Files.copy(weights.open(), file);
      if (weights.kind() == Weights.Kind.ONNX) {
        model.load(file, null, Map.of("intraOpNumThreads", Integer.toString(threads)));
      } else {
        TracedDevices.retarget(file, gpu);
        model.load(file, null, Map.of("mapLocation", "true"));
      }
    } finally {
      Files.deleteIfExists(file);
      Files.deleteIfExists(folder);
    }
  }

  /**
   * Gathers the arguments onto the device, and returns the run, which frees them. A ragged feature
   * is two arguments, its values and its offsets.
   */
  public Supplier<List<Tensor>> ready(Batch batch, List<Port> features) {
    NDManager manager = model.getNDManager().newSubManager();
    NDList arguments = new NDList();
    try {
      for (Port feature : features) {
        for (View part : parts(batch, feature)) {
          arguments.add(upload(manager, Faces.table(batch).scope(), part));
        }
      }
    } catch (RuntimeException | Error e) {
      manager.close();
      throw e;
    }
    return () -> {
      try (manager;
          NDList results =
              model.getBlock().forward(new ParameterStore(manager, false), arguments, false)) {
        return results.stream().map(DjlArrays::toTensor).toList();
      }
    };
  }

  /** A narrower dtype is widened, which changes no value. */
  private static List<View> parts(Batch batch, Port feature) {
    TensorSpec spec = feature.spec().orElseThrow();
    DType dtype = DjlTypes.require(feature.name(), spec.dtype().orElseThrow());
    Column column =
        Faces.table(batch)
            .column(feature.name())
            .converting(own -> own.fitsIn(dtype) ? dtype : own);
    try {
      return gather(column, feature, spec);
    } catch (TensorException e) {
      throw hasNullRow(column)
          ? new TensorException(
              "The network takes %s, and a row is null. Filter such rows out, or save the model with a TensorImputer."
                  .formatted(feature))
          : Remedies.forModel(e);
    }
  }

  private static boolean hasNullRow(Column column) {
    try {
      return column.hasNullRow();
    } catch (TensorException e) {
      throw Remedies.forModel(e);
    }
  }

  private static List<View> gather(Column column, Port feature, TensorSpec spec) {
    int[] shape = spec.shape().orElseThrow();
    if (spec.kind() == TensorKind.FIXED) {
      View stacked = column.stack(null);
      check(feature, stacked.dtype(), Shapes.tail(stacked.shape()), shape);
      return List.of(stacked);
    }
    RaggedChunk rows = column.concatenateWithoutNulls();
    for (int row = 0; row < rows.rows(); row++) {
      check(feature, rows.values().dtype(), rows.shapes().shape(row), shape);
    }
    return List.of(rows.values(), rows.shapes().offsets(rows.rows() + 1));
  }

  private static void check(Port feature, DType dtype, int[] row, int[] shape) {
    if (!dtype.toString().equals(feature.dtype()) || !Shapes.matches(shape, row, row.length)) {
      throw new TensorException(
          "The network takes %s, and a row is %s%s. Cast or reshape the column."
              .formatted(feature, dtype, Shapes.format(row)));
    }
  }

  /** From the batch's staging memory if it has any, with no further copy on the host. */
  private static NDArray upload(NDManager manager, Scope scope, View view) {
    if (scope == Scope.HEAP || view.size() == 0) {
      return DjlArrays.copy(view, manager);
    }
    return manager.create(
        scope.adopt(view, view.dtype()).bytes(),
        new Shape(Arrays.stream(view.shape()).asLongStream().toArray()),
        DjlTypes.toDjl(view.dtype()));
  }

  @Override
  public void close() {
    model.close();
  }
}
