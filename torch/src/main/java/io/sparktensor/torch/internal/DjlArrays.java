package io.sparktensor.torch.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.sparktensor.Tensor;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** Copies between views and DJL arrays. */
public final class DjlArrays {
  private DjlArrays() {}

  public static NDArray copy(TensorView view, NDManager manager) {
    DataType type = DjlTypes.toDjl(view.dtype());
    ByteBuffer bytes = manager.allocateDirect(view.byteSize());
    view.copyTo(bytes, 0);
    Shape shape = shape(view);
    return view.size() == 0 ? manager.create(shape, type) : manager.create(bytes, shape, type);
  }

  public static Tensor toTensor(NDArray array) {
    int[] shape = Arrays.stream(array.getShape().getShape()).mapToInt(Math::toIntExact).toArray();
    return Tensor.fromBytes(DjlTypes.fromDjl(array.getDataType()), array.toByteBuffer())
        .reshape(shape);
  }

  public static Shape shape(TensorView view) {
    int[] axes = view.shape();
    long[] lengths = new long[axes.length];
    Arrays.setAll(lengths, axis -> axes[axis]);
    return new Shape(lengths);
  }
}
