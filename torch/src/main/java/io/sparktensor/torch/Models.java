package io.sparktensor.torch;

import ai.djl.Model;
import ai.djl.nn.Block;
import io.sparktensor.Batch;
import io.sparktensor.Padding;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.ml.internal.ModelTracer;
import io.sparktensor.torch.internal.Network;
import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Supplier;

/** Makes saved models in Java. */
public final class Models {
  private Models() {}

  /**
   * Copies the parameters of a model that was trained with DJL. A worker can return the result.
   *
   * @param architecture builds the same block, untrained. It needs a public constructor of no
   *     arguments, and a server needs its jar
   */
  public static Weights weights(Model trained, Class<? extends Supplier<Block>> architecture)
      throws IOException {
    if (!trained.getBlock().isInitialized()) {
      throw new TensorException(
          "This model's block has not been initialized, so it has no weights. Train it first.");
    }
    Path file = Files.createTempFile("spark-tensor-", ".params");
    try {
      try (DataOutputStream out =
          new DataOutputStream(new BufferedOutputStream(Files.newOutputStream(file)))) {
        trained.getBlock().saveParameters(out);
      }
      try (InputStream in = Files.newInputStream(file)) {
        return Weights.read(Weights.Kind.DJL, in, architecture.getName());
      }
    } finally {
      Files.deleteIfExists(file);
    }
  }

  /**
   * Makes a model from a network, its fitted preprocessing and a few raw rows in {@code example}.
   * {@code features} are the columns that the network takes after preprocessing, and {@code
   * outputs} name its results, both in its order. A trial run on the CPU finds the outputs' dtypes
   * and shapes.
   */
  public static SavedModel create(
      Weights weights,
      Preprocessor preprocessor,
      Batch example,
      List<String> features,
      List<String> outputs) {
    return create(weights, preprocessor, example, features, outputs, Map.of());
  }

  /**
   * Makes a model that pads the features in {@code pad}, as a loader does, so that their lengths
   * stay free. The feature {@code NAME.mask} is the mask of the padded column {@code NAME}, as
   * int64. An output that is as long as a padded feature is cut to each row's own length.
   */
  public static SavedModel create(
      Weights weights,
      Preprocessor preprocessor,
      Batch example,
      List<String> features,
      List<String> outputs,
      Map<String, Padding> pad) {
    List<Pad.Padded> padded = new ArrayList<>();
    new TreeMap<>(pad)
        .forEach(
            (name, padding) -> {
              if (!features.contains(name)) {
                throw Checks.noColumn(name, features);
              }
              String mask = name + ".mask";
              padded.add(Pad.Padded.of(name, padding, features.contains(mask) ? mask : ""));
            });
    List<PreprocessingStep> steps = ModelInternals.steps(preprocessor);
    padded.addAll(pad.isEmpty() ? Pad.endOf(steps).columns() : List.of());
    return Network.traceOutputs(
        new ModelTracer(Pad.before(steps), padded, example, features), weights, outputs);
  }
}
