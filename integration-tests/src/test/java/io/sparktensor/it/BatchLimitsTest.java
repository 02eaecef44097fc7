package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.ImageSteps;
import io.sparktensor.Images;
import io.sparktensor.Padding;
import io.sparktensor.Tensor;
import io.sparktensor.spark.TorchLoader;
import java.util.List;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.Test;

/** The limit on a batch holds also where collating makes it larger than its rows. */
class BatchLimitsTest extends SparkSuite {
  @Test
  void imagesCountAtTheirDecodedSize() {
    byte[] file = Images.encodePng(Tensor.zeros(DType.UINT8, 100, 100, 3));
    TorchLoader loader =
        TorchLoader.of(spark().createDataset(List.of(file, file), Encoders.BINARY()).toDF("x"))
            .images("x", ImageSteps.decode().dtype(DType.FLOAT32));
    assertThat(tensors(loader.maxBatchBytes(240_000), "x")).hasSize(1);
    assertRefused(
        () -> tensors(loader.maxBatchBytes(239_999), "x"), "\"x\"", "240000", "maxBatchBytes");
  }

  @Test
  void paddingCounts() {
    TorchLoader loader =
        TorchLoader.of(spark().range(3).selectExpr("sequence(0, id) AS x")).maxBatchBytes(24_000);
    assertThat(tensors(loader.pad("x", Padding.with(0).toLength(1000)), "x")).hasSize(1);
    for (int length : new int[] {1001, 2_000_000_000}) {
      assertRefused(
          () -> tensors(loader.pad("x", Padding.with(0).toLength(length)), "x"),
          "\"x\"",
          24L * length + " bytes",
          "maxBatchBytes");
    }
  }

  @Test
  void fillerCounts() {
    TorchLoader loader =
        TorchLoader.of(spark().range(3)).batchSize(2_000_000_000).fillUneven("real");
    assertRefused(() -> tensors(loader, "id"), "2000000000 rows", "maxBatchBytes");
    assertRefused(() -> tensors(loader.shuffle(1), "id"), "2000000000 rows", "maxBatchBytes");
  }

  @Test
  void sparseVectorsCountAtTheirDenseSize() {
    Row row = RowFactory.create(Vectors.sparse(10_000, new int[] {1}, new double[] {1}));
    StructType schema = new StructType().add("x", SQLDataTypes.VectorType());
    TorchLoader loader = TorchLoader.of(spark().createDataFrame(List.of(row, row), schema));
    assertRefused(() -> tensors(loader.maxBatchBytes(100_000), "x"), "160000", "maxBatchBytes");
  }
}
