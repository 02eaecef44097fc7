package io.sparktensor.torch;

import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.ndarray.NDList;
import ai.djl.nn.Block;
import ai.djl.nn.LambdaBlock;
import io.sparktensor.Batch;
import io.sparktensor.Padding;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.TorchScript;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;

class ModelsTest extends LocalSuite {
  /** Gives each row's running sum. */
  public static final class Sums implements Supplier<Block> {
    @Override
    public Block get() {
      return new LambdaBlock(given -> new NDList(given.get(0).mul(given.get(1)).cumSum(1)));
    }
  }

  @Test
  void aPaddedFeatureKeepsItsLengthFree() {
    Weights none = Weights.of(Weights.Kind.DJL, new byte[] {2, 0, 0, 0, 0}, Sums.class.getName());
    SavedModel model =
        Models.create(
            none,
            Preprocessor.none(),
            Batch.of("ids", longs(1, 2, 3, 4).reshape(2, 2)),
            List.of("ids", "ids.mask"),
            List.of("sums"),
            Map.of("ids", Padding.with(9)));
    assertThat(model.outputs()).hasToString("[sums: int64[?]]");
    try (LoadedModel loaded = LoadedModel.open(model, "cpu")) {
      Batch rows = Batch.empty().with("ids", List.of(longs(5), longs(1, 2, 3, 4, 5)));
      assertThat(loaded.predict(rows).tensors("sums"))
          .containsExactly(longs(5), longs(1, 3, 6, 10, 15));
    }
  }

  @Test
  void aTraceRunsOnAnotherDeviceThanItWasMadeOn() throws IOException {
    Path file =
        TorchScript.write(
            scratch,
            """
            def forward(self: __torch__.Net, id: Tensor) -> Tensor:
              ones = torch.ones([1], dtype=4, layout=None, device=torch.device("cuda:0"), pin_memory=False)
              return torch.add(id, ones)
            """);
    Weights weights = Weights.torchScript(file);
    Files.write(file, new byte[0]);
    Batch ids = Batch.of("id", longs(0, 1));
    Models.create(weights, Preprocessor.none(), ids, List.of("id"), List.of("next"))
        .save(scratch.resolve("model"));
    try (LoadedModel loaded = LoadedModel.open(SavedModel.load(scratch.resolve("model")), "cpu")) {
      assertThat(loaded.predict(ids).tensor("next")).isEqualTo(longs(1, 2));
    }
  }
}
