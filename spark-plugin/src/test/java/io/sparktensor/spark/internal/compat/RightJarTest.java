package io.sparktensor.spark.internal.compat;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class RightJarTest {
  @Test
  void theMessageNamesTheJarToTakeIfThereIsOne() {
    assertThat(RightJar.problem("4.3.0", "2.13.18", "2.13")).isNull();
    assertThat(RightJar.problem("3.5.2-amzn-1", "2.12.18", "2.12")).isNull();
    assertThat(RightJar.problem("3.5.10", "2.12.18", "2.13")).contains("Take spark-tensor_2.12");
    assertThat(RightJar.problem("3.5.10", "2.13.8", "2.13")).contains("Scala 2.13.8", "only for");
    assertThat(RightJar.problem("3.4.4", "2.12.17", "2.12")).contains("Spark 3.4.4", "only for");
  }
}
