package io.sparktensor.torch.internal;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Python's {@code test_length_batching.py} has the same cases. */
class LengthBatchingTest {
  private static final long LARGE = 90 << 20;

  private static String runs(long bytes, boolean onGpu, boolean isEmbedding, long... sizes) {
    List<Integer> rows = IntStream.range(0, sizes.length).boxed().toList();
    return LengthBatching.of(bytes, onGpu, isEmbedding).runs(rows, sizes).toString();
  }

  @Test
  void rowsOfSimilarLengthsRunTogether() {
    assertThat(runs(LARGE, false, false, 10, 200, 12, 190, 60)).isEqualTo("[[1, 3], [4], [2, 0]]");
  }

  @Test
  void paddingIsCheaperThanARunForASmallNetworkOrOnAGpu() {
    assertThat(runs(1000, false, false, 10, 200, 12)).isEqualTo("[[0, 1, 2]]");
    assertThat(runs(LARGE, true, false, 10, 200, 12)).isEqualTo("[[0, 1, 2]]");
  }

  @Test
  void veryShortRowsStayWithLongerOnesUnlessTheModelEmbeds() {
    assertThat(runs(LARGE, false, false, 0, 200, 3, 90)).isEqualTo("[[1], [3, 2, 0]]");
    assertThat(runs(LARGE, false, true, 0, 200, 3, 90)).isEqualTo("[[1], [3], [2, 0]]");
  }

  @Test
  void anEmbeddingModelHasALimitOfTokens() {
    assertThat(runs(LARGE, false, true, 256, 256, 256, 900)).isEqualTo("[[3], [0, 1], [2]]");
  }
}
