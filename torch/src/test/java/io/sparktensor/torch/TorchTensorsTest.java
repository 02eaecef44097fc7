package io.sparktensor.torch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.ndarray.NDManager;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class TorchTensorsTest {
  @ParameterizedTest
  @EnumSource
  void everyDTypeRoundTripsOrIsRefusedBeforeItReachesTorch(DType dtype) {
    try (NDManager manager = NDManager.newBaseManager()) {
      for (Tensor tensor :
          List.of(
              Tensor.of(new int[] {1, 0, 1, 1}, 2, 2).cast(dtype),
              Tensor.scalar(dtype, 1),
              Tensor.zeros(dtype, 2, 0))) {
        if (Set.of(DType.INT16, DType.UINT16, DType.UINT32, DType.UINT64, DType.BFLOAT16)
            .contains(dtype)) {
          assertThatThrownBy(() -> TorchTensors.toNDArray(tensor, manager))
              .hasMessageContaining("DJL lacks " + dtype);
        } else {
          assertThat(TorchTensors.toTensor(TorchTensors.toNDArray(tensor, manager)))
              .isEqualTo(tensor);
        }
      }
    }
  }
}
