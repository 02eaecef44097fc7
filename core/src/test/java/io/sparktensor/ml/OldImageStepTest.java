package io.sparktensor.ml;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.TensorException;
import org.junit.jupiter.api.Test;

/** The step "image", which earlier releases stored. */
class OldImageStepTest {
  private static final String STORED =
      """
      {"version": 1, "steps": [{"step": "image", "input": "a", "output": "b", "resize": [8],
        "method": "BICUBIC", "crop": [4, 5], "mean": [0.1], "std": [0.3]}]}""";

  @Test
  void isWrittenAgainAsImageSteps() {
    String written = Preprocessor.parse(STORED).toJson();
    assertThat(written)
        .contains(
            "\"step\":\"imageSteps\"",
            "\"mode\":\"GRAY\"",
            "\"upright\":true",
            "[8]",
            "BICUBIC",
            "[4,5]",
            "[0.1]",
            "[0.3]");
    assertThat(Preprocessor.parse(written).toJson()).isEqualTo(written);
  }

  @Test
  void isReadAsStrictlyAsAnyStep() {
    assertThatThrownBy(() -> Preprocessor.parse(STORED.replace("\"std\"", "\"gamma\": 2, \"std\"")))
        .isInstanceOf(TensorException.class)
        .hasMessageContainingAll("cannot be read", "gamma");
    assertThatThrownBy(() -> Preprocessor.parse(STORED.replace("[4, 5]", "[]")))
        .isInstanceOf(TensorException.class)
        .hasMessageContainingAll("cannot be read", "no one size");
  }
}
