package io.sparktensor.torch.internal;

import ai.djl.Device;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.load.BatchTarget;
import io.sparktensor.internal.memory.HostMemory;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.internal.tensor.TensorView;
import java.util.Map;
import java.util.OptionalInt;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A device that takes batches, with the staging memory that suits it. */
public class Placement implements BatchTarget {
  private static final Logger LOG = LoggerFactory.getLogger(Placement.class);
  private static final Map<Integer, HostMemory> PINNED = new ConcurrentHashMap<>();

  private final Device device;
  private final HostMemory staging;
  private final Set<String> widened = ConcurrentHashMap.newKeySet();

  public Placement(Device device, HostMemory staging) {
    this.device = device;
    this.staging = staging;
  }

  /**
   * Starts torch, and refuses a GPU that it cannot use.
   *
   * @param assigned the address of the GPU that the scheduler gave this task
   */
  public static Placement of(DeviceChoice choice, @Nullable String assigned) {
    return of(choice.resolve(assigned, System.getenv("CUDA_VISIBLE_DEVICES")));
  }

  /** Returns the device of a process that a launcher such as torchrun may have ranked. */
  public static Placement ofLocalRank(DeviceChoice choice, @Nullable String localRank) {
    int gpus = torch().getGpuCount();
    // A launcher that shows each rank only its own GPU leaves it as number 0.
    return of(
        choice.resolve(localRank == null || gpus == 0 ? null : gpus == 1 ? "0" : localRank, null));
  }

  static Placement of(OptionalInt gpu) {
    Engine torch = torch();
    if (gpu.isEmpty()) {
      return new Placement(Device.cpu(), PageableMemory.INSTANCE);
    }
    int ordinal = gpu.getAsInt();
    if (ordinal >= torch.getGpuCount()) {
      throw new TensorException(
          "GPU %d is absent: torch %s sees %d GPUs here. Run on a GPU host with a CUDA build of ai.djl.pytorch:pytorch-native, or use the device cpu."
              .formatted(ordinal, torch.getVersion(), torch.getGpuCount()));
    }
    return new Placement(Device.gpu(ordinal), pinned(ordinal));
  }

  public static HostMemory pinned(int gpu) {
    return PINNED.computeIfAbsent(gpu, n -> new PinnedMemory(CudaDriver.load(CudaDriver.class), n));
  }

  private static Engine torch() {
    Telemetry.optOut();
    if (!Engine.hasEngine("PyTorch")) {
      throw new TensorException(
          "DJL has no PyTorch engine. Add pytorch-engine, pytorch-jni and a pytorch-native jar of ai.djl.pytorch to the class path.");
    }
    return Engine.getEngine("PyTorch");
  }

  /** Returns the same device with other staging memory. */
  public Placement stagingIn(HostMemory memory) {
    return new Placement(device, memory);
  }

  public Device device() {
    return device;
  }

  @Override
  public HostMemory staging() {
    return staging;
  }

  @Override
  public DType accept(String name, DType dtype) {
    DType wide = DjlTypes.widen(name, dtype);
    if (wide != dtype && widened.add(name)) {
      LOG.warn(
          "DJL lacks {}, so \"{}\" is loaded as {}, with the same values. Set the loader's dtype for it to confirm or change that.",
          dtype,
          name,
          wide);
    }
    return wide;
  }

  public NDManager newManager() {
    return torch().newBaseManager(device);
  }

  @Override
  public boolean copies() {
    return device.isGpu();
  }

  /** Makes a DJL array of a view. On a GPU, the copy is complete when this returns. */
  public NDArray upload(NDManager manager, TensorView view) {
    Shape shape = DjlArrays.shape(view);
    DataType type = DjlTypes.toDjl(view.dtype());
    return view.size() == 0
        ? manager.create(shape, type)
        : manager.create(view.bytes(), shape, type);
  }
}
