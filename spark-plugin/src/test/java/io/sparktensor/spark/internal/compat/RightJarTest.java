package io.sparktensor.spark.internal.compat;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class RightJarTest {
  @Test
  void theMessageNamesTheJarToTakeIfThereIsOne() {
    assertThat(problem("4.3.0", "2.13.18", "2.13")).isNull();
    assertThat(problem("3.5.2-amzn-1", "2.12.18", "2.12")).isNull();
    assertThat(problem("3.5.2", "2.13.10", "3.5_2.13")).isNull();
    assertThat(problem("3.5.10", "2.12.18", "2.13")).contains("Take spark-tensor_2.12");
    assertThat(problem("3.5.10", "2.13.8", "2.13")).contains("Take spark-tensor_3.5_2.13");
    assertThat(problem("4.0.5", "2.13.16", "3.5_2.13")).contains("Take spark-tensor_2.13");
    assertThat(problem("3.4.4", "2.12.17", "2.12")).contains("Spark 3.4.4", "only for");
  }

  private static String problem(String spark, String scala, String suffix) {
    return RightJar.problem(spark, scala, "spark-tensor_" + suffix);
  }
}
