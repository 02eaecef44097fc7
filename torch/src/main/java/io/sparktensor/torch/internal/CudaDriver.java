package io.sparktensor.torch.internal;

import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Platform;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.IntByReference;
import com.sun.jna.ptr.PointerByReference;
import io.sparktensor.TensorException;

/** The calls of the CUDA driver API that staging needs. Each returns a CUresult; 0 is success. */
public interface CudaDriver extends Library {
  /** Loads the driver's library as {@code api}, which is this interface or extends it. */
  static <T extends CudaDriver> T load(Class<T> api) {
    try {
      return Native.load(Platform.isWindows() ? "nvcuda" : "libcuda.so.1", api);
    } catch (UnsatisfiedLinkError e) {
      throw new TensorException(
          "There is no CUDA driver on this machine. Install NVIDIA's, or use the device cpu.", e);
    }
  }

  int cuInit(int flags);

  int cuDeviceGet(IntByReference device, int ordinal);

  int cuDevicePrimaryCtxRetain(PointerByReference context, int device);

  int cuCtxPushCurrent_v2(Pointer context);

  int cuCtxPopCurrent_v2(PointerByReference context);

  int cuMemHostAlloc(PointerByReference address, long bytes, int flags);

  int cuMemFreeHost(Pointer address);

  int cuGetErrorString(int result, PointerByReference text);
}
