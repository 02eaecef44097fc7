package io.sparktensor.torch;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.sparktensor.Tensor;
import io.sparktensor.torch.internal.DjlTypes;
import java.nio.ByteBuffer;
import java.util.Arrays;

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
    DataType type = DjlTypes.toDjl(tensor.dtype());
    ByteBuffer bytes = manager.allocateDirect(tensor.byteSize());
    tensor.copyTo(bytes);
    Shape shape = new Shape(Arrays.stream(tensor.shape()).asLongStream().toArray());
    return tensor.size() == 0
        ? manager.create(shape, type)
        : manager.create(bytes.flip(), shape, type);
  }

  /** Copies an array from any device. */
  public static Tensor toTensor(NDArray array) {
    int[] shape = Arrays.stream(array.getShape().getShape()).mapToInt(Math::toIntExact).toArray();
    return Tensor.fromBytes(DjlTypes.fromDjl(array.getDataType()), array.toByteBuffer())
        .reshape(shape);
  }
}
