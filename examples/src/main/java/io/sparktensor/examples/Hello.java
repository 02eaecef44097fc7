package io.sparktensor.examples;

import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatches;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** The README's first lines of Java. */
public final class Hello {
  private Hello() {}

  public static void run(SparkSession spark) {
    Dataset<Row> tensors = Tensors.range(spark, 16, 4, 4); // 16 rows of int64[4,4]
    Dataset<Row> doubled = Tensors.mapTensors(tensors, 2, t -> t.multiply(2)); // t is [2,4,4]
    doubled.show(3, false);

    try (TorchBatches batches = TorchLoader.of(doubled).batchSize(8).iterator()) {
      batches.forEach(batch -> System.out.println(batch.get().getShape())); // DJL arrays
    }
  }
}
