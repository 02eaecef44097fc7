package io.sparktensor.internal.preprocess;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.testing.TestFiles;
import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** Runs fitted steps from their stored JSON, as a server does. */
class StoredStepsTest {
  private static Preprocessor steps(String json) {
    return Preprocessor.parse("{\"version\": 1, \"steps\": [" + json + "]}");
  }

  private static Batch words(String... words) {
    return Batch.empty().withValues("word", Arrays.asList(words));
  }

  @Test
  void everyReleasesModelPreprocessesAsItDid() throws IOException {
    Batch raw =
        words("b", "é", null, "b")
            .with("id", longs(0, 1, 2, 3))
            .with("picture", Tensor.full(DType.UINT8, 255, 4, 1, 1, 1));
    Tensor features =
        Tensor.of(new float[] {1, 0, 0, 1, 0, 1, 1 / 3f, 1, 1, 0, 2 / 3f, 1, 1, 0, 1, 1}, 4, 4);
    for (File release : TestFiles.STORED.toFile().listFiles()) {
      Preprocessor stored = SavedModel.load(release.toPath().resolve("model")).preprocessor();
      assertThat(stored.apply(raw).tensor("features")).isEqualTo(features);
      assertThat(Preprocessor.parse(stored.toJson()).apply(raw).tensor("features"))
          .isEqualTo(features);
    }
  }

  @Test
  void aScalerShiftsAndDividesEachElement() {
    Preprocessor scaler =
        steps(
            """
        {"step": "scale", "input": "x", "output": "z", "dtype": "FLOAT64",
         "layout": {"axis": null, "shape": [2]}, "shift": [1, -3], "scale": [2, 0.5]}
        """);
    double[] values = new Random(0).doubles(200).toArray();
    double[] expected = new double[values.length];
    Arrays.setAll(expected, i -> i % 2 == 0 ? (values[i] - 1) / 2 : (values[i] + 3) / 0.5);
    Batch scaled = scaler.apply(Batch.of("x", Tensor.of(values, 100, 2)));
    assertThat(scaled.tensor("z")).isEqualTo(Tensor.of(expected, 100, 2));
    assertThat(scaled.tensor("x")).isEqualTo(Tensor.of(values, 100, 2));
    assertRefused(() -> scaler.apply(Batch.of("x", Tensor.of(values, 50, 4))), "\"x\"", "[2]");
  }

  @Test
  void anUnknownCategoryIsRefusedOrTakesTheLastCode() {
    String encoder =
        """
        {"step": "encode", "input": "word", "output": "code", "kind": "STRINGS",
         "categories": ["a", "b"], "oneHot": false, "keepUnknown": false}
        """;
    assertThat(steps(encoder).apply(words("b", "a")).tensor("code")).isEqualTo(longs(1, 0));
    assertRefused(() -> steps(encoder).apply(words("a", "c")), "\"word\"");
    Preprocessor lenient = steps(encoder.replace("false}", "true}"));
    assertThat(lenient.apply(words("c", "a", null)).tensor("code")).isEqualTo(longs(2, 0, 2));
  }

  @Test
  void aHashIsTheCrc32OfTheTextModuloTheBuckets() {
    Preprocessor hash =
        steps(
            """
        {"step": "hash", "input": "word", "output": "word", "buckets": 1000, "keepUnknown": true}
        """);
    // The check value that is published for CRC-32.
    assertThat(hash.apply(words("123456789", null)).tensor("word"))
        .isEqualTo(longs(0xCBF43926L % 1000, 1000));
  }

  @Test
  void aClassThatIsNoFunctionAndALaterVersionAreRefused() {
    Preprocessor foreign =
        Preprocessor.parse(
            "{\"version\":1,\"steps\":[{\"step\":\"function\",\"class\":\"java.util.Timer\"}]}");
    assertRefused(() -> foreign.apply(Batch.empty()), "java.util.Timer", "TensorFunction");
    assertRefused(() -> Preprocessor.parse("{\"version\":2}"), "version \"2\"", "Upgrade");
  }
}
