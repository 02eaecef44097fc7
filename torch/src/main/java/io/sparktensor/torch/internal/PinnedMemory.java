package io.sparktensor.torch.internal;

import com.sun.jna.Pointer;
import com.sun.jna.ptr.IntByReference;
import com.sun.jna.ptr.PointerByReference;
import io.sparktensor.TensorException;
import io.sparktensor.internal.memory.HostMemory;
import java.util.function.IntSupplier;

/** Page-locked memory, which a GPU copies from several times faster than from pageable memory. */
public final class PinnedMemory implements HostMemory {
  private static final int CU_MEMHOSTALLOC_PORTABLE = 1;

  private final CudaDriver driver;
  private final int ordinal;
  private final Pointer context;

  /** Retains the device's primary context, the one that torch uses, for the life of the process. */
  public PinnedMemory(CudaDriver driver, int ordinal) {
    this.driver = driver;
    this.ordinal = ordinal;
    IntByReference device = new IntByReference();
    PointerByReference primary = new PointerByReference();
    String remedy = "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the device cpu.";
    check("cuInit", driver.cuInit(0), remedy);
    check("cuDeviceGet", driver.cuDeviceGet(device, ordinal), remedy);
    check(
        "cuDevicePrimaryCtxRetain",
        driver.cuDevicePrimaryCtxRetain(primary, device.getValue()),
        remedy);
    this.context = primary.getValue();
  }

  @Override
  public long allocate(long bytes) {
    PointerByReference address = new PointerByReference();
    call(
        "cuMemHostAlloc of " + bytes + " bytes",
        () -> driver.cuMemHostAlloc(address, bytes, CU_MEMHOSTALLOC_PORTABLE));
    return Pointer.nativeValue(address.getValue());
  }

  @Override
  public void free(long address) {
    call("cuMemFreeHost", () -> driver.cuMemFreeHost(new Pointer(address)));
  }

  /** Makes a driver call with the device's context current, and leaves the thread as it was. */
  public void call(String name, IntSupplier call) {
    String remedy = "If memory ran out, use smaller batches or less prefetch.";
    check("cuCtxPushCurrent", driver.cuCtxPushCurrent_v2(context), remedy);
    int result = call.getAsInt();
    int popped = driver.cuCtxPopCurrent_v2(new PointerByReference());
    check(name, result, remedy);
    check("cuCtxPopCurrent", popped, remedy);
  }

  private void check(String call, int result, String remedy) {
    if (result != 0) {
      PointerByReference text = new PointerByReference();
      String reason =
          driver.cuGetErrorString(result, text) == 0
              ? text.getValue().getString(0)
              : "unknown error";
      throw new TensorException(
          "CUDA's %s failed on GPU %d: %s (%d). %s"
              .formatted(call, ordinal, reason, result, remedy));
    }
  }
}
