package io.sparktensor.spark;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.ml.ModelFiles;
import io.sparktensor.spark.internal.ml.Prediction;
import io.sparktensor.torch.internal.DeviceChoice;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * Scores DataFrames with a saved model. Each option returns a changed copy. It needs the DJL engine
 * of the model's weights on the executors' class path.
 */
public final class Predictor {
  static {
    RightJar.require();
  }

  private final SavedModel model;

  private final Prediction.Options options;

  private Predictor(SavedModel model, Prediction.Options options) {
    this.model = model;
    this.options = options;
  }

  /**
   * Returns a predictor for a model. To run its Python functions, pass the result of {@link
   * SavedModel#trustCode}.
   */
  public static Predictor of(SavedModel model) {
    return new Predictor(model, new Prediction.Options());
  }

  /** Reads a model on the driver, from any Hadoop file system. */
  public static Predictor load(SparkSession spark, String folder) throws IOException {
    return of(ModelFiles.load(spark, folder));
  }

  /** Writes a model to a new folder on any Hadoop file system, with its manifest last. */
  public static void save(SparkSession spark, SavedModel model, String folder) throws IOException {
    ModelFiles.save(spark, model, folder);
  }

  /**
   * Names the columns for the model's inputs, in their order. By default, they have the inputs'
   * names.
   */
  public Predictor features(String... columns) {
    List<Port> inputs = model.inputs();
    if (columns.length != inputs.size()) {
      throw new TensorException(
          "The model's inputs are %s, and the feature columns %s. Give one for each."
              .formatted(inputs, Arrays.toString(columns)));
    }
    Map<String, String> byInput = new HashMap<>();
    IntStream.range(0, columns.length).forEach(i -> byInput.put(inputs.get(i).name(), columns[i]));
    return with(next -> next.renamed = byInput);
  }

  /** Names the columns that the result has before the outputs. By default, those are all. */
  public Predictor keep(String... columns) {
    return with(next -> next.keep = List.of(columns));
  }

  /** Sets the most rows in a batch; 256 by default. A batch also ends at 256 MiB of input. */
  public Predictor batchSize(int rows) {
    return with(next -> next.batchSize = Checks.atLeast("batchSize", rows, 1));
  }

  /**
   * Sets the device, such as {@code cpu} or {@code cuda:1}. By default it is the task's GPU if it
   * has one, and else the CPU.
   */
  public Predictor device(String name) {
    return with(next -> next.device = DeviceChoice.parse(name));
  }

  /** Sets the resources, such as GPUs, that the tasks of the prediction's stage need. */
  public Predictor resources(ResourceProfile profile) {
    return with(next -> next.resources = profile);
  }

  /**
   * With true, a row gets null outputs, and a warning in the executor's log, if its image cannot be
   * decoded, a Python function raises on it, or a feature is null. By default it fails the job.
   */
  public Predictor nullOnError(boolean lenient) {
    return with(next -> next.nullOnError = lenient);
  }

  /**
   * Sets the column that identifies a failing row in messages. By default it is {@code path}, or
   * else the first column of integers or strings.
   */
  public Predictor key(String column) {
    return with(next -> next.key = column);
  }

  /** With true, outputs are nested Spark arrays. By default they are tensors. */
  public Predictor asArrays(boolean plain) {
    return with(next -> next.arrays = plain);
  }

  /**
   * Scores raw rows, and returns the kept columns and the outputs. An output with one value for
   * each row is a plain column.
   */
  public Dataset<Row> predict(Dataset<?> data) {
    return Prediction.plan(data.toDF(), model, options);
  }

  private Predictor with(Consumer<Prediction.Options> change) {
    Prediction.Options next = options.clone();
    change.accept(next);
    return new Predictor(model, next);
  }
}
