package io.sparktensor.torch.snapshot;

import static io.sparktensor.testing.TestSupport.distance;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.ImageSteps;
import io.sparktensor.Tensor;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.Python;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.TorchTensors;
import java.nio.file.Path;
import java.util.HexFormat;
import org.junit.jupiter.api.Test;

class RandomImageStepsTest extends LocalSuite {
  @Test
  void javaDrawsTheCropsAndFlipsThatPythonDoes() throws Exception {
    ImageSteps steps =
        ImageSteps.decode().resize(18).randomCrop(17, 20).randomResizedCrop(8, 9).randomFlip();
    Path photos = scratch.resolve("photos.parquet");
    String pixels = Python.run("image_steps.py", photos, cache).strip();
    SnapshotLoader loader =
        SnapshotLoader.of(open(photos)).batchSize(64).shuffle(3).images("content", steps);
    Tensor python = Tensor.fromBytes(DType.UINT8, HexFormat.of().parseHex(pixels), 64, 3, 8, 9);
    try (TorchData data = loader.open()) {
      assertThat(distance(first(data.epoch(1)), python)).isLessThanOrEqualTo(2);
      assertThat(distance(first(data.epoch(2)), python)).isGreaterThan(50);
    }
  }

  private static Tensor first(TorchBatches batches) {
    return TorchTensors.toTensor(batches.next().get("content"));
  }
}
