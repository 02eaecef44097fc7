package io.sparktensor.torch.internal;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Block;
import ai.djl.training.ParameterStore;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.UserClasses;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.Gather;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.ml.internal.ModelTracer;
import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.function.Supplier;

/** A network that is loaded in its DJL engine. */
public final class Network implements AutoCloseable {
  private final Model model;

  /** Torch on a CPU works in the memory that it is given, and a network may change its input. */
  private final boolean overwrites;

  public Network(Weights weights, OptionalInt gpu, int threads) {
    Telemetry.optOut();
    // DJL starts a second engine beside ONNX Runtime, which may be that in the tokenizers' jar.
    RustFlavor.useBundled();
    boolean onnx = weights.kind() == Weights.Kind.ONNX;
    if (onnx && !Engine.hasEngine("OnnxRuntime")) {
      throw new TensorException(
          "DJL has no ONNX Runtime engine. Add ai.djl.onnxruntime:onnxruntime-engine to the class path.");
    }
    overwrites = !onnx && gpu.isEmpty();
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

  /** Loads from temporary files, since DJL would first read a whole stream into memory. */
  private void loadFile(Weights weights, OptionalInt gpu, int threads)
      throws IOException, MalformedModelException {
    Map<String, InputStream> files = ModelInternals.files(weights);
    Path folder = Files.createTempDirectory("spark-tensor-");
    Path file = folder.resolve(files.keySet().iterator().next());
    try {
      for (Map.Entry<String, InputStream> each : files.entrySet()) {
        Files.copy(each.getValue(), folder.resolve(each.getKey()));
      }
      if (weights.kind() == Weights.Kind.ONNX) {
        ModelInternals.requireOwnData(weights);
        model.load(file, null, Map.of("intraOpNumThreads", Integer.toString(threads)));
      } else {
        TracedDevices.retarget(file, gpu);
        model.load(file, null, Map.of("mapLocation", "true"));
      }
    } finally {
      for (String name : files.keySet()) {
        Files.deleteIfExists(folder.resolve(name));
      }
      // External data stays mapped, and NFS keeps a name for such a file until it is closed.
      if (!folder.toFile().delete()) {
        folder.toFile().deleteOnExit();
      }
    }
  }

  /** Copies the arguments onto the device. The result runs the network once, and frees them. */
  public Supplier<List<TensorView>> prepare(List<TensorView> given, BatchArena arena) {
    NDManager manager = model.getNDManager().newSubManager();
    NDList arguments = new NDList();
    try {
      given.forEach(each -> arguments.add(upload(manager, arena, each)));
    } catch (RuntimeException | Error e) {
      manager.close();
      throw e;
    }
    return () -> {
      try (manager;
          NDList results =
              model.getBlock().forward(new ParameterStore(manager, false), arguments, false)) {
        List<TensorView> outputs = new ArrayList<>();
        for (NDArray result : results) {
          outputs.add(Internals.view(DjlArrays.toTensor(result)));
        }
        return outputs;
      }
    };
  }

  /** Runs the tracer's trials on the CPU, and returns the finished model. */
  public static SavedModel traceOutputs(ModelTracer tracer, Weights weights, List<String> outputs) {
    requireTypes(tracer.model());
    List<List<TensorView>> results = new ArrayList<>();
    try (Network network = new Network(weights, OptionalInt.empty(), 0)) {
      for (List<TensorView> arguments : tracer.arguments()) {
        try {
          results.add(network.prepare(arguments, BatchArena.HEAP).get());
        } catch (EngineException | IllegalArgumentException e) {
          throw new TensorException(
              "The network fails on %s: %s. Give the features that it takes, in its order; a padded length must be free in it, or fixed in the padding."
                  .formatted(arguments, Failures.rootOf(e).getMessage()),
              e);
        }
      }
    }
    return tracer.finish(weights, outputs, results);
  }

  static void requireTypes(SavedModel model) {
    model.features().forEach(each -> DjlTypes.require(each.name(), DType.parse(each.dtype())));
  }

  /** Copies a tensor to the device, straight from the batch's staging memory if it has any. */
  private NDArray upload(NDManager manager, BatchArena arena, TensorView view) {
    if (arena == BatchArena.HEAP || view.size() == 0) {
      return DjlArrays.copy(view, manager);
    }
    TensorView staged =
        overwrites
            ? Gather.join(List.of(view), view.dtype(), view.shape(), arena)
            : arena.adopt(view, view.dtype());
    return manager.create(staged.bytes(), DjlArrays.shape(view), DjlTypes.toDjl(view.dtype()));
  }

  @Override
  public void close() {
    model.close();
  }
}
