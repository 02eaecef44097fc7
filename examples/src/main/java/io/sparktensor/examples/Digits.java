package io.sparktensor.examples;

import static java.util.Objects.requireNonNull;
import static org.apache.spark.sql.functions.col;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Blocks;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.ml.Weights;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.TorchWorker;
import io.sparktensor.spark.ml.TensorNormalizer;
import io.sparktensor.torch.Models;
import io.sparktensor.torch.TorchBatch;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;

/**
 * From a CSV of handwritten digits to a tensor table, a model trained on an executor, and a server.
 */
public final class Digits {
  private static final int SIDE = 8;
  private static final int EPOCHS = 12;

  private Digits() {}

  /** Returns the accuracy on digits that the model has not seen. */
  public static double run(SparkSession spark, Path scratch)
      throws IOException, InterruptedException {
    String table = scratch.resolve("digits.parquet").toString();
    Tensors.toTensor(readCsv(spark, scratch), "image", TensorSpec.fixed(DType.UINT8, SIDE, SIDE))
        .write()
        .parquet(table);
    Dataset<Row> stored = spark.read().parquet(table);
    System.out.printf(
        "Stored %d digits in Parquet: %s%n", stored.count(), Tensors.describe(stored));

    TensorNormalizer normalizer = new TensorNormalizer().setInputCol("image").setMean(0).setStd(16);
    Dataset<Row> digits = normalizer.transform(stored);
    System.out.println("Normalized: " + Tensors.describe(digits));

    Weights weights =
        TorchLoader.of(digits.where("id % 5 != 0"))
            .batchSize(32)
            .shuffle(42)
            .onReport(
                report ->
                    System.out.printf(
                        Locale.ROOT,
                        "  epoch %.0f: loss %.3f%n",
                        report.number("epoch"),
                        report.number("loss")))
            .mapWorkers(Digits::train)
            .get(0);

    Path folder = scratch.resolve("digits");
    Models.create(
            weights,
            normalizer.preprocessor(),
            Tensors.head(stored, 4),
            List.of("image"),
            List.of("scores"))
        .save(folder);
    Dataset<Row> heldOut = stored.where("id % 5 = 0");
    Dataset<Row> scored = Predictor.load(spark, folder.toString()).keep("label").predict(heldOut);
    double accuracy =
        scored.selectExpr("avg(double(tensor_argmax(scores) = label))").first().getDouble(0);

    Tensor first = heldOut.first().getAs("image");
    Served.ask(
        folder,
        """
        {"inputs": [{"name": "image", "datatype": "UINT8", "shape": [1, 8, 8], "data": %s}]}
        """
            .formatted(Arrays.toString(first.toIntArray())));
    System.out.printf(Locale.ROOT, "Held-out accuracy: %.3f%n", accuracy);
    return accuracy;
  }

  /** Runs on an executor. */
  private static Weights train(TorchWorker worker) throws IOException {
    Engine.getEngine("PyTorch").setRandomSeed(1);
    DefaultTrainingConfig config =
        new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
            .optOptimizer(Optimizer.adam().optLearningRateTracker(Tracker.fixed(0.003f)).build())
            .optDevices(new Device[] {worker.device()});
    try (Model model = newModel(worker.device());
        Trainer trainer = model.newTrainer(config)) {
      trainer.initialize(new Shape(1, SIDE, SIDE));
      for (int epoch = 0; epoch < EPOCHS; epoch++) {
        double total = 0;
        for (TorchBatch batch : worker.epoch(epoch)) {
          try (batch;
              GradientCollector gradients = trainer.newGradientCollector()) {
            NDArray loss =
                trainer
                    .getLoss()
                    .evaluate(
                        new NDList(batch.get("label")),
                        trainer.forward(new NDList(batch.get("image"))));
            gradients.backward(loss);
            total += loss.getFloat();
          }
          trainer.step();
        }
        worker.report(Map.of("epoch", epoch + 1, "loss", total / worker.steps()));
      }
      return Models.weights(model, Net.class);
    }
  }

  private static Model newModel(Device device) {
    Model model = Model.newInstance("digits", device, "PyTorch");
    model.setBlock(new Net().get());
    return model;
  }

  /** The network. A saved model names this class, and holds only its parameters. */
  public static final class Net implements Supplier<Block> {
    @Override
    public Block get() {
      return new SequentialBlock()
          .add(Blocks.batchFlattenBlock())
          .add(Linear.builder().setUnits(128).build())
          .add(Activation::relu)
          .add(Linear.builder().setUnits(10).build());
    }
  }

  /** The data is by E. Alpaydin and C. Kaynak (UCI), under CC BY 4.0; see digits.CREDIT.txt. */
  private static Dataset<Row> readCsv(SparkSession spark, Path scratch) throws IOException {
    Path csv = scratch.resolve("digits.csv.gz");
    try (InputStream packaged = requireNonNull(Digits.class.getResourceAsStream("digits.csv.gz"))) {
      Files.copy(packaged, csv);
    }
    Column[] pixels =
        IntStream.range(0, SIDE * SIDE)
            .mapToObj(i -> col("_c" + i).cast("int"))
            .toArray(Column[]::new);
    return spark
        .read()
        .csv(csv.toString())
        .select(
            functions.monotonically_increasing_id().as("id"),
            functions.array(pixels).as("image"),
            col("_c" + SIDE * SIDE).cast("long").as("label"));
  }
}
