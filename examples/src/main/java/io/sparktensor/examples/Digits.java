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
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;

/** From a CSV of handwritten digits to a tensor table, and on to a model trained on an executor. */
public final class Digits {
  private static final int SIDE = 8;
  private static final int EPOCHS = 20;

  private Digits() {}

  /** Returns the accuracy on digits that the model has not seen. */
  public static double run(SparkSession spark, Path scratch) throws IOException {
    String table = scratch.resolve("digits.parquet").toString();
    Tensors.toTensor(readCsv(spark, scratch), "image", TensorSpec.fixed(DType.UINT8, SIDE, SIDE))
        .write()
        .parquet(table);
    Dataset<Row> stored = spark.read().parquet(table);
    System.out.printf(
        "Stored %d digits in Parquet: %s%n", stored.count(), Tensors.describe(stored));

    Dataset<Row> digits =
        Tensors.mapBatches(
                stored,
                256,
                batch -> batch.with("image", batch.tensor("image").cast(DType.FLOAT32).divide(16)))
            .cache();
    System.out.println("Normalized with a batch UDF: " + Tensors.describe(digits));
    Dataset<Row> train = digits.where("id % 5 != 0");
    Dataset<Row> heldOut = digits.where("id % 5 = 0");

    // One partition holds every epoch, each in another order.
    Dataset<Row> epochs =
        train
            .crossJoin(spark.range(EPOCHS).toDF("epoch"))
            .repartition(1)
            .sortWithinPartitions(col("epoch"), functions.xxhash64(col("id"), col("epoch")));
    byte[] weights = TorchLoader.of(epochs).batchSize(32).mapPartitions(Digits::train).get(0);

    List<Long> correct =
        TorchLoader.of(heldOut).mapPartitions(batches -> countCorrect(weights, batches));
    double accuracy = correct.stream().mapToLong(Long::longValue).sum() / (double) heldOut.count();
    System.out.printf(
        Locale.ROOT, "Held-out accuracy: %.3f on %d digits%n", accuracy, heldOut.count());
    digits.unpersist();
    return accuracy;
  }

  private static byte[] train(TorchBatches batches) throws IOException {
    Engine.getInstance().setRandomSeed(1);
    DefaultTrainingConfig config =
        new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
            .optOptimizer(Optimizer.adam().optLearningRateTracker(Tracker.fixed(0.003f)).build())
            .optDevices(new Device[] {batches.device()});
    try (Model model = newModel(batches.device());
        Trainer trainer = model.newTrainer(config)) {
      trainer.initialize(new Shape(1, SIDE, SIDE));
      int steps = 0;
      for (TorchBatch batch : batches) {
        try (batch;
            GradientCollector gradients = trainer.newGradientCollector()) {
          NDArray loss =
              trainer
                  .getLoss()
                  .evaluate(
                      new NDList(batch.get("label")),
                      trainer.forward(new NDList(batch.get("image"))));
          gradients.backward(loss);
          if (++steps % 100 == 0) {
            System.out.printf(Locale.ROOT, "  step %d: loss %.3f%n", steps, loss.getFloat());
          }
        }
        trainer.step();
      }
      ByteArrayOutputStream weights = new ByteArrayOutputStream();
      model.getBlock().saveParameters(new java.io.DataOutputStream(weights));
      return weights.toByteArray();
    }
  }

  private static long countCorrect(byte[] weights, TorchBatches batches) throws Exception {
    try (Model model = newModel(batches.device())) {
      model
          .getBlock()
          .loadParameters(
              model.getNDManager(), new java.io.DataInputStream(new ByteArrayInputStream(weights)));
      ai.djl.training.ParameterStore parameters =
          new ai.djl.training.ParameterStore(model.getNDManager(), false);
      AtomicLong correct = new AtomicLong();
      batches.forEach(
          batch -> {
            NDArray scores =
                model.getBlock().forward(parameters, new NDList(batch.get("image")), false).head();
            correct.addAndGet(scores.argMax(1).eq(batch.get("label")).countNonzero().getLong());
          });
      return correct.get();
    }
  }

  private static Model newModel(Device device) {
    Model model = Model.newInstance("digits", device);
    model.setBlock(
        new SequentialBlock()
            .add(Blocks.batchFlattenBlock())
            .add(Linear.builder().setUnits(128).build())
            .add(Activation::relu)
            .add(Linear.builder().setUnits(10).build()));
    return model;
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
