package io.sparktensor.ml;

import io.sparktensor.internal.preprocess.Embedding;
import io.sparktensor.internal.preprocess.Moments;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.python.PythonSettings;
import java.io.IOException;
import java.io.InputStream;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Reaches the steps and settings inside the public classes of this package. It is public only for
 * spark-tensor's other packages, and may change in any release.
 *
 * @hidden
 */
@SuppressWarnings("InvalidBlockTag") // Javadoc does allow @hidden on a class.
public final class ModelInternals {
  private ModelInternals() {}

  public static SavedModel trusting(SavedModel model, PythonSettings settings) {
    return model.trusting(settings);
  }

  /** Returns null unless the model's code is trusted. */
  public static @Nullable PythonSettings python(SavedModel model) {
    return model.python;
  }

  public static Preprocessor preprocessor(List<PreprocessingStep> steps) {
    return new Preprocessor(steps);
  }

  public static Preprocessor scaler(PreprocessingStep step, String output, Moments moments) {
    return new Preprocessor(List.of(step), Map.of(output, moments.summary()));
  }

  /** Returns what the network itself gives, before any output is mapped back. */
  public static List<Port> networkOutputs(SavedModel model) {
    return model.manifest.ofNetwork();
  }

  /** Returns the steps that turn the network's outputs into the model's. */
  public static Preprocessor outputSteps(SavedModel model) {
    return new Preprocessor(model.manifest.outputSteps());
  }

  public static boolean isEmbedding(SavedModel model) {
    return embedding(model) != null;
  }

  /** Returns null unless it is an embedding model. */
  public static @Nullable Embedding embedding(SavedModel model) {
    return model.manifest.embedding();
  }

  /** Returns an embedding model without its prompt and tokenizer. Its one input is {@code ids}. */
  public static SavedModel takingIds(SavedModel model, Port ids) {
    return model.takingIds(ids);
  }

  /** Returns a new stream of each file, by its name in a saved model. The network's is first. */
  public static Map<String, InputStream> files(Weights weights) {
    return weights.files();
  }

  /** Returns the bytes of all its files. */
  public static long size(Weights weights) {
    return weights.size();
  }

  /** Refuses an ONNX graph that names any file but its own external data. */
  public static void requireOwnData(Weights weights) throws IOException {
    weights.requireOwnData();
  }

  public static List<PreprocessingStep> steps(Preprocessor preprocessor) {
    return preprocessor.steps;
  }
}
