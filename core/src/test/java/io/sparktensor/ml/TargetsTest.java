package io.sparktensor.ml;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.Tensor;
import io.sparktensor.testing.LocalSuite;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Predictions are mapped back through the steps that made the column they predict. */
class TargetsTest extends LocalSuite {
  private static final Preprocessor FITTED =
      Preprocessor.parse(
          """
          {"version": 1, "steps": [
            {"step": "scale", "input": "sales", "output": "y", "dtype": "FLOAT32",
             "layout": {"axis": null, "shape": []}, "shift": [100.0], "scale": [10.0]},
            {"step": "concatenate", "inputs": ["price", "y"], "widths": [1, 1], "output": "both",
             "dtype": "FLOAT32"},
            {"step": "encode", "input": "kind", "output": "kind", "kind": "STRINGS",
             "categories": ["cat", "dog"], "oneHot": false, "keepUnknown": true}],
           "statistics": {"y": {"shape": [], "mean": [100.0], "std": [10.0], "min": [90.0],
             "max": [110.0]}}}
          """);

  private static Batch mapped(String target, Tensor predictions) {
    return FITTED.inverse("out", target).apply(Batch.of("out", predictions));
  }

  @Test
  void statisticsSurviveChainingAndStoring() {
    Preprocessor again = Preprocessor.parse(Preprocessor.none().then(FITTED).toJson());
    assertThat(again.statistics("y").max().getDouble()).isEqualTo(110);
    assertRefused(() -> again.statistics("sales"), "\"sales\"", "[y]");
  }

  @Test
  void aScalerIsUndoneForEachStepOfAForecastAndInsideAConcatenation() {
    Tensor scaled = Tensor.of(new float[] {1, 2, 3, 4}, 1, 2, 2);
    assertThat(mapped("y", scaled).tensor("out"))
        .isEqualTo(Tensor.of(new double[] {110, 120, 130, 140}, 1, 2, 2));
    assertThat(mapped("both", scaled).tensor("out").toDoubleArray())
        .containsExactly(1, 120, 3, 140);
    assertRefused(() -> mapped("both", scaled.reshape(1, 4)), "[4]", "[2]");
    assertRefused(() -> mapped("sales", scaled), "\"sales\"", "[both, kind, y]");
  }

  @Test
  void aClassIsNamedFromScoresOrAnId() {
    Tensor scores = Tensor.of(new float[] {0, 1, 2, 2, Float.NaN, 0}, 3, 2);
    assertThat(mapped("kind", scores).values("predicted_kind", String.class))
        .containsExactly("dog", "cat", null);
    assertThat(mapped("kind", longs(1, 2)).values("predicted_kind", String.class))
        .containsExactly("dog", null);
    assertRefused(() -> mapped("kind", longs(3)), "0 to 2");
    assertRefused(() -> mapped("kind", Tensor.of(new float[] {1})), "a score for each class");
  }

  @Test
  void aSavedModelKeepsItsTargets() throws IOException {
    List<Port> network =
        List.of(new Port("next", "float32", List.of()), new Port("scores", "float32", List.of(2)));
    SavedModel plain =
        SavedModel.of(
                Weights.of(Weights.Kind.ONNX, new byte[] {1}, ""),
                Preprocessor.none(),
                Batch.of("x", longs(0)),
                List.of("x"),
                network)
            .withClasses(Map.of("label", List.of("no", "yes")));
    plain
        .withTarget("next", "y", FITTED)
        .withTarget("scores", "label", FITTED)
        .save(scratch.resolve("model"));
    SavedModel model = SavedModel.load(scratch.resolve("model"));
    assertThat(model.outputs())
        .containsExactly(
            new Port("next", "float64", List.of()),
            network.get(1),
            new Port("predicted_label", Port.STRING, List.of()));
    assertRefused(() -> model.withTarget("next", "y", FITTED), "yet to be mapped");
    assertRefused(() -> plain.withTarget("next", "label", FITTED), "2 classes");
  }
}
