package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.spark.Setup;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.resource.ResourceInformation;
import org.junit.jupiter.api.Test;

class SetupTest extends SparkSuite {
  /** A local master hands out no GPUs, so each task takes one as the scheduler would give it. */
  private static void takeGpu(int address) throws ReflectiveOperationException {
    TaskContext task = TaskContext.get();
    java.lang.reflect.Field resources = task.getClass().getDeclaredField("resources");
    resources.setAccessible(true);
    ResourceInformation gpu = new ResourceInformation("gpu", new String[] {"" + address});
    resources.set(task, new scala.collection.immutable.Map.Map1<>("gpu", gpu));
  }

  @Test
  void anExecutorKeepsAValueForEachGpu() {
    Setup<String> model =
        Setup.perExecutor(() -> UUID.randomUUID().toString(), Duration.ofSeconds(3));
    List<String> found =
        JavaSparkContext.fromSparkContext(spark().sparkContext())
            .parallelize(List.of(0, 1, 0), 1)
            .map(
                gpu -> {
                  takeGpu(gpu);
                  return model.get();
                })
            .collect();
    assertThat(found.get(0)).isEqualTo(found.get(2)).isNotEqualTo(found.get(1));
  }
}
