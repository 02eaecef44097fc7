package io.sparktensor.examples;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.translate.TranslateException;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.TorchWorker;
import io.sparktensor.spark.ml.Concatenator;
import io.sparktensor.spark.ml.PreprocessorModel;
import io.sparktensor.spark.ml.TensorImputer;
import io.sparktensor.spark.ml.TensorOneHotEncoder;
import io.sparktensor.spark.ml.TensorStandardScaler;
import io.sparktensor.torch.Models;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.function.Supplier;
import org.apache.spark.ml.Pipeline;
import org.apache.spark.ml.PipelineModel;
import org.apache.spark.ml.PipelineStage;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** From a table of made-up trips, with text and gaps in it, to a served model of their fares. */
public final class Tabular {
  /** The raw columns of one trip whose distance is missing. */
  public static final String REQUEST =
      """
      {"inputs": [
        {"name": "city", "datatype": "BYTES", "shape": [1], "data": ["Oslo"]},
        {"name": "km", "datatype": "FP64", "shape": [1], "data": [null]},
        {"name": "riders", "datatype": "INT32", "shape": [1], "data": [1]}]}
      """;

  private Tabular() {}

  /** The network. A saved model names this class, and holds only its parameters. */
  public static final class Net implements Supplier<Block> {
    @Override
    public Block get() {
      return new SequentialBlock()
          .add(Linear.builder().setUnits(32).build())
          .add(Activation::relu)
          .add(Linear.builder().setUnits(1).build());
    }
  }

  /**
   * Saves the model in {@code scratch/fares}, and returns its mean error on trips with a distance.
   */
  public static double run(SparkSession spark, Path scratch)
      throws IOException, InterruptedException {
    Dataset<Row> trips = trips(spark);
    PipelineModel fitted =
        new Pipeline()
            .setStages(
                new PipelineStage[] {
                  new TensorImputer().setInputCols("km"),
                  new TensorStandardScaler().setInputCols("km", "riders"),
                  new TensorOneHotEncoder().setInputCols("city"),
                  new Concatenator().setExclude("id", "fare")
                })
            .fit(trips);
    Dataset<Row> prepared = fitted.transform(trips).select("features", "fare");
    System.out.println("Preprocessed: " + Tensors.describe(prepared.schema()));

    Weights weights =
        TorchLoader.of(prepared).batchSize(64).shuffle(1).mapWorkers(Tabular::train).get(0);
    Path folder = scratch.resolve("fares");
    Models.create(
            weights,
            PreprocessorModel.chain(fitted).preprocessor(),
            Tensors.head(trips, 4),
            List.of("features"),
            List.of("estimate"))
        .save(folder);
    System.out.println("Saved a model that takes " + SavedModel.load(folder).inputs());

    Dataset<Row> scored = Predictor.load(spark, folder.toString()).predict(trips);
    scored.show(3);
    Served.ask(folder, REQUEST);
    double error =
        scored.where("km IS NOT NULL").selectExpr("avg(abs(estimate - fare))").first().getDouble(0);
    System.out.printf(Locale.ROOT, "Mean error of the fares: %.2f%n", error);
    return error;
  }

  public static Dataset<Row> trips(SparkSession spark) {
    return spark
        .range(0, 3000, 1, 2)
        .selectExpr(
            "id",
            "array('Oslo', 'Lima', 'Pune')[id % 3] AS city",
            "1 + 19 * rand(1) AS km",
            "int(1 + id % 4) AS riders")
        .selectExpr(
            "id",
            "city",
            "IF(id % 50 = 0, NULL, km) AS km",
            "riders",
            "float(3 + riders + km * IF(city = 'Oslo', 2, 1)) AS fare");
  }

  /** Runs on an executor. */
  private static Weights train(TorchWorker worker) throws IOException, TranslateException {
    Engine.getEngine("PyTorch").setRandomSeed(1);
    DefaultTrainingConfig config =
        new DefaultTrainingConfig(Loss.l2Loss())
            .optOptimizer(Optimizer.adam().optLearningRateTracker(Tracker.fixed(0.02f)).build())
            .optDevices(new Device[] {worker.device()});
    try (Model model = Model.newInstance("fares", worker.device(), "PyTorch")) {
      model.setBlock(new Net().get());
      try (Trainer trainer = model.newTrainer(config)) {
        trainer.initialize(new Shape(1, 5));
        EasyTrain.fit(trainer, 15, worker.asDataset(List.of("features"), List.of("fare")), null);
      }
      return Models.weights(model, Net.class);
    }
  }
}
