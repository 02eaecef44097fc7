package io.sparktensor.examples;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;
import ai.djl.nn.AbstractBlock;
import ai.djl.nn.Parameter;
import ai.djl.nn.core.Embedding;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.training.evaluator.Accuracy;
import ai.djl.training.initializer.NormalInitializer;
import ai.djl.training.listener.EvaluatorTrainingListener;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.util.PairList;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.TorchWorker;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.SplittableRandom;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;

/** Trains an embedding-bag classifier on ragged ids, with DJL's own training loop on a worker. */
public final class Bags {
  private static final int VOCABULARY = 2000;
  private static final int TOPICS = 5;
  private static final int WIDTH = 16;
  private static final int EPOCHS = 5;

  private Bags() {}

  /** Returns the validation loss after each epoch. */
  public static List<Double> run(SparkSession spark) {
    Dataset<Row> documents = documents(spark);
    System.out.println(
        "Made " + documents.count() + " synthetic documents: " + Tensors.describe(documents));

    List<Double> losses = new ArrayList<>();
    TorchLoader loader =
        TorchLoader.of(documents.where("id % 7 != 0"))
            .batchSize(128)
            .shuffle(42)
            .key("id")
            .withData("validation", TorchLoader.of(documents.where("id % 7 = 0")))
            .onReport(
                report -> {
                  losses.add(report.number("loss"));
                  System.out.printf(
                      Locale.ROOT,
                      "  epoch %d: validation loss %.3f, accuracy %.3f%n",
                      losses.size(),
                      report.number("loss"),
                      report.number("accuracy"));
                });
    loader.foreachWorker(Bags::train);
    System.out.println(loader.stats());
    return losses;
  }

  private static void train(TorchWorker worker) throws Exception {
    Engine.getInstance().setRandomSeed(1);
    DefaultTrainingConfig config =
        new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss("loss"))
            .addEvaluator(new Accuracy("accuracy"))
            .addTrainingListeners(new EvaluatorTrainingListener())
            .optInitializer(new NormalInitializer(0.1f), Parameter.Type.WEIGHT)
            .optOptimizer(Optimizer.adam().optLearningRateTracker(Tracker.fixed(0.001f)).build())
            .optDevices(new Device[] {worker.device()});
    // A ragged column reaches the model as two arrays: values and offsets.
    var training = worker.asDataset(List.of("words"), List.of("topic"));
    var validation = worker.data("validation").asDataset(List.of("words"), List.of("topic"));
    try (Model model = Model.newInstance("bags", worker.device())) {
      model.setBlock(new EmbeddingBag());
      try (Trainer trainer = model.newTrainer(config)) {
        trainer.initialize(new Shape(1), new Shape(2));
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
          EasyTrain.fit(trainer, 1, training, validation);
          worker.report(
              Map.of(
                  "loss",
                  trainer.getTrainingResult().getValidateLoss(),
                  "accuracy",
                  trainer.getTrainingResult().getValidateEvaluation("accuracy")));
        }
      }
    }
  }

  /** Sorted by topic. A document has 0 to 40 word ids, of which a third are its topic's own. */
  private static Dataset<Row> documents(SparkSession spark) {
    StructType schema =
        new StructType()
            .add("id", "long")
            .add(Tensors.field("words", TensorSpec.ragged(DType.INT64)))
            .add("topic", "long");
    long perTopic = 4000;
    return spark
        .range(TOPICS * perTopic)
        .map(
            (MapFunction<Long, Row>)
                id -> {
                  SplittableRandom random = new SplittableRandom(id);
                  long topic = id / perTopic;
                  long[] words =
                      random
                          .longs(random.nextInt(41), 0, VOCABULARY)
                          .map(
                              word ->
                                  random.nextInt(3) == 0 ? word / TOPICS * TOPICS + topic : word)
                          .toArray();
                  return RowFactory.create(id, Tensor.of(words), topic);
                },
            Encoders.row(schema));
  }

  /**
   * Scores the mean embedding of each bag. DJL has no such layer, so sums come from a running
   * total.
   */
  private static final class EmbeddingBag extends AbstractBlock {
    private final Parameter table = weight("table", VOCABULARY, WIDTH);
    private final Parameter scorer = weight("scorer", WIDTH, TOPICS);

    private Parameter weight(String name, long rows, long columns) {
      return addParameter(
          Parameter.builder()
              .setName(name)
              .setType(Parameter.Type.WEIGHT)
              .optShape(new Shape(rows, columns))
              .build());
    }

    @Override
    protected NDList forwardInternal(
        ParameterStore store, NDList inputs, boolean training, PairList<String, Object> unused) {
      NDArray values = inputs.get(0);
      NDArray offsets = inputs.get(1);
      NDArray words =
          Embedding.embedding(
                  values, store.getValue(table, values.getDevice(), training), SparseFormat.DENSE)
              .head();
      NDArray totals =
          values
              .getManager()
              .zeros(new Shape(1, WIDTH))
              .concat(words.cumSum(0))
              .get(new NDIndex("{}", offsets));
      NDArray lengths = offsets.get("1:").sub(offsets.get(":-1")).maximum(1).expandDims(1);
      NDArray means = totals.get("1:").sub(totals.get(":-1")).div(lengths);
      return new NDList(means.matMul(store.getValue(scorer, values.getDevice(), training)));
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputs) {
      return new Shape[] {new Shape(inputs[1].get(0) - 1, TOPICS)};
    }
  }
}
