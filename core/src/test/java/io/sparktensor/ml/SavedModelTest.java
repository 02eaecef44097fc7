package io.sparktensor.ml;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.testing.LocalSuite;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class SavedModelTest extends LocalSuite {
  private static SavedModel model(Preprocessor steps, Batch example) {
    Weights weights = Weights.of(Weights.Kind.ONNX, new byte[] {1}, "");
    return SavedModel.of(weights, steps, example, example.columnNames(), List.of());
  }

  @Test
  void classNamesAreSavedAndAModelWithNoneKeepsItsVersion() throws IOException {
    SavedModel plain = model(Preprocessor.none(), Batch.of("id", longs(0)));
    Map<String, List<String>> classes = Map.of("label", List.of("dog", "cat"));
    plain.withClasses(classes).save(scratch.resolve("named"));
    SavedModel loaded = SavedModel.load(scratch.resolve("named"));
    assertThat(loaded.classes()).isEqualTo(classes);
    assertThat(loaded.withClasses(Map.of()).digest()).isEqualTo(plain.digest());
    plain.save(scratch.resolve("plain"));
    assertThat(scratch.resolve("plain/manifest.json"))
        .content()
        .startsWith("{\"version\":1,")
        .doesNotContain("classes");
  }

  @Test
  void aPreprocessorThatReachesNoFeatureIsRefused() {
    Preprocessor steps =
        Preprocessor.parse(
            """
        {"version": 1, "steps": [{"step": "encode", "input": "y", "output": "y",
          "kind": "STRINGS", "categories": ["cat"], "oneHot": false, "keepUnknown": false}]}
        """);
    assertRefused(() -> model(steps, Batch.of("x", longs(1))), "[y]", "[x]", "skip");
  }

  @Test
  void aModelIsNeverOverwrittenAndADamagedOneIsRefused() throws IOException {
    SavedModel model = model(Preprocessor.none(), Batch.of("id", longs(0)));
    Path folder = scratch.resolve("model");
    model.save(folder);
    assertRefused(() -> model.save(folder), "exists");
    Files.write(folder.resolve("model.onnx"), new byte[] {2});
    assertRefused(() -> SavedModel.load(folder), "not those that its manifest");
    Files.writeString(folder.resolve("manifest.json"), "{\"version\": 4}");
    assertRefused(() -> SavedModel.load(folder), "version \"4\"", "Upgrade");
  }
}
