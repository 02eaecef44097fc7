package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.core.Linear;
import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.LoaderState;
import io.sparktensor.Tensor;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.ml.Concatenator;
import io.sparktensor.spark.ml.ImagePreparer;
import io.sparktensor.spark.ml.PreprocessorModel;
import io.sparktensor.spark.ml.TensorImputer;
import io.sparktensor.spark.ml.TensorMinMaxScaler;
import io.sparktensor.spark.ml.TensorOneHotEncoder;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.torch.Models;
import io.sparktensor.torch.TorchBatches;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import org.apache.spark.SparkConf;
import org.apache.spark.ml.Pipeline;
import org.apache.spark.ml.PipelineModel;
import org.apache.spark.ml.PipelineStage;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * Opens what each release has stored. Its folders never change. Before a release that stores
 * anything in a new way, add one with {@code -Dtest=StoredFilesTest -Dstored.add=VERSION}.
 */
@Tag("line")
class StoredFilesTest extends SparkSuite {
  private static final Path STORED = TestFiles.STORED;

  /** The stored models name this class. */
  public static final class Network implements Supplier<Block> {
    @Override
    public Block get() {
      return Linear.builder().setUnits(1).build();
    }
  }

  @Override
  public SparkConf conf() {
    return withDelta(super.conf());
  }

  private Dataset<Row> rows() {
    Batch batch =
        Batch.of("id", longs(0, 1, 2, 3))
            .withValues("word", Arrays.asList("b", "é", null, "b"))
            .with(
                "r",
                Arrays.asList(longs(1, 2), null, longs(), longs((1L << 53) + 1).reshape(1, 1)));
    for (DType dtype : DType.values()) {
      batch = batch.with(dtype.toString(), longs(0, 1, 1, 0, 1, 1, 0, 0).reshape(4, 2).cast(dtype));
    }
    return Tensors.fromBatch(spark(), batch).coalesce(1);
  }

  private static TorchLoader loader(Dataset<Row> table) {
    return TorchLoader.of(table.select("id", "int64")).key("id").shuffle(7).batchSize(1);
  }

  private PipelineModel fit() {
    return new Pipeline()
        .setStages(
            new PipelineStage[] {
              new TensorImputer().setInputCols("word").setStrategy("most_frequent"),
              new TensorOneHotEncoder().setInputCols("word"),
              new TensorMinMaxScaler().setInputCols("id").setOutputCols("share"),
              new ImagePreparer().setInputCol("picture").setCrop(1, 1).setMean(0).setStd(1),
              new Concatenator().setInclude("word", "share", "picture")
            })
        .fit(raw());
  }

  private Dataset<Row> raw() {
    return rows()
        .selectExpr("id", "word", "tensor(array(255), array(1, 1, 1), 'uint8') AS picture");
  }

  private void store(Path folder) throws IOException {
    Files.createDirectory(folder);
    rows().write().parquet(folder + "/parquet");
    rows().write().format("delta").save(folder + "/delta");
    Tensors.toPlain(rows()).write().parquet(folder + "/plain");
    fit().save(folder + "/pipeline");
    try (Model model = Model.newInstance("stored", "PyTorch")) {
      model.setBlock(new Network().get());
      model
          .getBlock()
          .initialize(model.getNDManager(), ai.djl.ndarray.types.DataType.FLOAT32, new Shape(1, 4));
      NDArray weight = model.getBlock().getParameters().get("weight").getArray();
      weight.setRequiresGradient(false);
      weight.set(new float[] {10, 20, 3, 100});
      Models.create(
              Models.weights(model, Network.class),
              PreprocessorModel.chain(fit()).preprocessor(),
              Tensors.head(raw(), 4),
              List.of("features"),
              List.of("score"))
          .save(folder.resolve("model"));
    }
    try (TorchBatches batches = loader(rows()).epoch(1)) {
      batches.next().close();
      Files.writeString(folder.resolve("state.json"), batches.state() + "\n");
    }
    Files.writeString(folder.resolve("resumed.txt"), resumed(folder) + "\n");
    Files.write(
        folder.resolve("cells.txt"),
        rows().selectExpr("hex(tensor_to_cell(bfloat16))").as(Encoders.STRING()).collectAsList());
  }

  private String resumed(Path folder) throws IOException {
    LoaderState state = LoaderState.parse(Files.readString(folder.resolve("state.json")));
    return tensors(loader(spark().read().parquet(folder + "/parquet")).resume(state), "id")
        .toString();
  }

  @Test
  void everyReleasesFilesOpenWhole() throws IOException {
    if (System.getProperty("stored.add") != null) {
      store(STORED.resolve(System.getProperty("stored.add")));
    }
    assertThat(STORED.toFile().list()).contains("0.1.0");
    for (File release : STORED.toFile().listFiles()) {
      for (Dataset<Row> table :
          List.of(
              spark().read().parquet(release + "/parquet"),
              spark().read().format("tensor").load(release + "/parquet"),
              spark().read().format("delta").load(release + "/delta"),
              Tensors.fromPlain(spark().read().parquet(release + "/plain")))) {
        assertThat(Tensors.describe(table.schema())).isEqualTo(Tensors.describe(rows().schema()));
        assertThat(table.collectAsList()).isEqualTo(rows().collectAsList());
      }
      assertThat(
              column(
                  spark()
                      .read()
                      .text(release + "/cells.txt")
                      .selectExpr("tensor_from_cell(unhex(value)) AS t"),
                  "t"))
          .isEqualTo(column(rows(), "bfloat16"));
      assertThat(
              column(PipelineModel.load(release + "/pipeline").transform(raw()), "features").get(3))
          .isEqualTo(Tensor.of(new float[] {1, 0, 1, 1}));
      assertThat(column(Predictor.load(spark(), release + "/model").predict(raw()), "score"))
          .containsExactly(110f, 121f, 112f, 113f);
      assertThat(resumed(release.toPath()))
          .isEqualTo(Files.readString(release.toPath().resolve("resumed.txt")).strip());
    }
  }
}
