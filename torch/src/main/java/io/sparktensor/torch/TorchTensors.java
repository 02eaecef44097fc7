package io.sparktensor.torch;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.torch.internal.DjlArrays;

/** Copies between tensors and DJL arrays, as a batch function that runs a model must. */
public final class TorchTensors {
  private TorchTensors() {}

  /**
   * Copies a tensor to the manager's device.
   *
   * @throws io.sparktensor.TensorException for int16, uint16, uint32, uint64 and bfloat16, which
   *     DJL lacks
   */
  public static NDArray toNDArray(Tensor tensor, NDManager manager) {
    return DjlArrays.copy(Internals.view(tensor), manager);
  }

  /** Copies an array from any device. */
  public static Tensor toTensor(NDArray array) {
    return DjlArrays.toTensor(array);
  }
}
