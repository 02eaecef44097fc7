package io.sparktensor;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LoaderStatsTest {
  private static LoaderStats.Stage stage(String name, int busy, int waited) {
    return new LoaderStats.Stage(name, 1, 1, Duration.ofSeconds(busy), Duration.ofSeconds(waited));
  }

  @ParameterizedTest
  @CsvSource({
    "1,1,0,0,0,the consumer itself",
    "50,40,10,0,0,reading",
    "50,10,40,0,0,collation",
    "50,10,40,90,0,the transform",
    "50,5,5,0,45,the transfer"
  })
  void theVerdictNamesTheStageThatWasWaitedFor(
      int waited, int read, int collate, int transformBusy, int transfer, String bottleneck) {
    List<LoaderStats.Stage> stages =
        List.of(
            stage("read", 5, read),
            stage("transform", transformBusy, 0),
            stage("collate", 20, collate),
            stage("transfer", 5, transfer));
    assertThat(
            new LoaderStats(
                    stages,
                    Duration.ofSeconds(waited),
                    Duration.ofSeconds(100 - waited),
                    0,
                    "a direct scan",
                    0)
                .verdict())
        .contains("waited " + waited + "%", "bottleneck is " + bottleneck)
        .doesNotContain("\n");
  }
}
