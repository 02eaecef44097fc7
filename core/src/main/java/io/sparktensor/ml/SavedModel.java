package io.sparktensor.ml;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.Batch;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Durability;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.PythonFunction;
import io.sparktensor.internal.preprocess.Targets;
import io.sparktensor.internal.python.PythonSettings;
import java.io.ByteArrayInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A network with its preprocessing and its signature. On disk, it is a folder: see
 * docs/reference/formats.md.
 */
@DefaultSerializer(JavaSerializer.class)
public final class SavedModel implements Serializable {
  private static final String MANIFEST = "manifest.json";

  final ModelManifest manifest;
  private final Preprocessor preprocessor;
  private final Weights weights;

  /** Null unless its code is trusted. */
  final @Nullable PythonSettings python;

  /** Opens a model's files, in any store. */
  public interface Reader {
    /** Opens the file {@code name} of the model's folder. The caller closes the stream. */
    InputStream open(String name) throws IOException;
  }

  private SavedModel(ModelManifest manifest, Weights weights, @Nullable PythonSettings python) {
    this.python = python;
    this.manifest = manifest;
    this.preprocessor = new Preprocessor(manifest.steps());
    this.weights = weights;
  }

  /**
   * Makes a model, with its signature taken from the raw rows in {@code example}. Only the steps
   * that lead to the features are kept, and only the columns that those read become inputs.
   *
   * @param features the columns that the network takes after preprocessing, in its order
   * @param outputs what the network gives, in its order
   * @throws TensorException if a server could not run the preprocessor, or none of its steps leads
   *     to a feature
   */
  public static SavedModel of(
      Weights weights,
      Preprocessor preprocessor,
      Batch example,
      List<String> features,
      List<Port> outputs) {
    Signature signature = Signature.of(preprocessor, example, features);
    List<Port> taken = signature.features();
    if (taken.isEmpty()
        || Stream.concat(taken.stream(), outputs.stream()).anyMatch(port -> port.spec().isEmpty())
        || outputs.stream().map(Port::name).distinct().count() < outputs.size()) {
      throw new TensorException(
          "The features are %s and the outputs %s. A network takes and gives numbers, under names of their own: encode the others."
              .formatted(taken, outputs));
    }
    return new SavedModel(ModelManifest.of(signature, outputs, weights), weights, null);
  }

  /** Reads a model from a local folder, and checks its weights against their checksum. */
  public static SavedModel load(Path folder) throws IOException {
    if (Files.isRegularFile(folder)) {
      throw new TensorException(
          folder + " is a file, and a saved model is a folder. Give the folder that save made.");
    }
    return load(folder.toString(), name -> Files.newInputStream(folder.resolve(name)));
  }

  /** Reads a model's {@code files} from any store. {@code where} names it in errors. */
  public static SavedModel load(String where, Reader files) throws IOException {
    try {
      ModelManifest manifest;
      try (InputStream in = files.open(MANIFEST)) {
        String text = new String(in.readAllBytes(), StandardCharsets.UTF_8);
        manifest = ModelManifest.parse("The manifest of " + where, text);
      }
      WeightsFile network =
          checked(where, files, Weights.fileOf(manifest.weights()), manifest.sha256());
      WeightsFile data =
          manifest.dataSha256().isEmpty()
              ? null
              : checked(where, files, Weights.DATA, manifest.dataSha256());
      Weights weights = new Weights(manifest.weights(), network, data, manifest.blockClass());
      return new SavedModel(manifest, weights, null);
    } catch (NoSuchFileException | FileNotFoundException e) {
      throw new TensorException(
          "%s is no saved model: a file is missing, %s. Give the folder that save made."
              .formatted(where, e.getMessage()),
          e);
    }
  }

  private static WeightsFile checked(String where, Reader files, String name, String sha256)
      throws IOException {
    try (InputStream in = files.open(name)) {
      WeightsFile file = new WeightsFile(in);
      if (!file.sha256.equals(sha256)) {
        throw new TensorException(
            "The weights in "
                + where
                + " are not those that its manifest was saved with. Copy or save the model again.");
      }
      return file;
    }
  }

  /** Writes the model to a local folder, which must not exist. It appears whole or not at all. */
  public void save(Path folder) throws IOException {
    Path target = folder.toAbsolutePath();
    if (Files.exists(target)) {
      throw new TensorException(
          folder + " exists. Save each version of a model to a folder of its own.");
    }
    Path temporary = Files.createDirectories(target.resolveSibling("." + UUID.randomUUID()));
    Map<String, InputStream> files = files();
    try {
      for (Map.Entry<String, InputStream> file : files.entrySet()) {
        Files.copy(file.getValue(), temporary.resolve(file.getKey()));
        Durability.sync(temporary.resolve(file.getKey()));
      }
      Durability.sync(temporary);
      Files.move(temporary, target, StandardCopyOption.ATOMIC_MOVE);
      Durability.sync(target.resolveSibling("."));
    } finally {
      for (String name : files.keySet()) {
        Files.deleteIfExists(temporary.resolve(name));
      }
      Files.deleteIfExists(temporary);
    }
  }

  /**
   * Returns its files by name, for another store. The manifest is last, and should be written last.
   */
  public Map<String, InputStream> files() {
    Map<String, InputStream> files = weights.files();
    files.put(
        MANIFEST, new ByteArrayInputStream(Json.write(manifest).getBytes(StandardCharsets.UTF_8)));
    return files;
  }

  /** Returns whether it has Python functions. Loading it has run none of them. */
  public boolean hasCode() {
    return !PythonFunction.in(manifest.steps()).isEmpty();
  }

  /**
   * Returns a copy that may run its Python functions, which can do anything that you can. Without
   * this, prediction and serving refuse a model that has such functions.
   *
   * @param executable a Python that has the model's packages, wherever the model runs
   * @param workers how many processes run the functions; 0 for one for each caller at once
   * @param timeout how long a function may take over one batch, before its process is replaced
   */
  public SavedModel trustCode(String executable, int workers, Duration timeout) {
    Checks.atLeast("The number of Python workers", workers, 0);
    Checks.atLeast("The timeout in milliseconds", timeout.toMillis(), 1);
    return trusting(new PythonSettings(executable, List.of(), Map.of(), workers, timeout));
  }

  SavedModel trusting(PythonSettings settings) {
    return new SavedModel(manifest, weights, hasCode() ? settings : null);
  }

  SavedModel takingIds(Port ids) {
    return new SavedModel(manifest.takingIds(ids), weights, python);
  }

  /** Returns the raw columns that a request or a DataFrame must have. */
  public List<Port> inputs() {
    return List.copyOf(manifest.inputs());
  }

  /** Returns the steps that turn the inputs into the features. */
  public Preprocessor preprocessor() {
    return preprocessor;
  }

  /** Returns the columns that the network takes after preprocessing, in its order. */
  public List<Port> features() {
    return List.copyOf(manifest.features());
  }

  /** Returns the columns that the network gives, in its order, and then any names of classes. */
  public List<Port> outputs() {
    return List.copyOf(manifest.outputs());
  }

  /** Returns the class names of each label column. A label is an index into its column's names. */
  public Map<String, List<String>> classes() {
    return Collections.unmodifiableMap(manifest.classes());
  }

  /** Returns the same model with these class names, by label column, in place of its own. */
  public SavedModel withClasses(Map<String, List<String>> classes) {
    Map<String, List<String>> copy = new TreeMap<>();
    classes.forEach((column, names) -> copy.put(column, List.copyOf(names)));
    return new SavedModel(manifest.withClasses(copy), weights, python);
  }

  /**
   * Returns the same model with an output mapped back, as by {@link Preprocessor#inverse}. The
   * {@code target} is the column that the output predicts: one that {@code fitted} scales or
   * encodes, or one of this model's {@link #classes}.
   */
  public SavedModel withTarget(String output, String target, Preprocessor fitted) {
    List<String> unmapped =
        manifest.ofNetwork().stream()
            .map(Port::name)
            .filter(
                name ->
                    PreprocessingStep.declared(manifest.outputSteps()).stream()
                        .noneMatch(step -> step.reads().contains(name)))
            .toList();
    if (!unmapped.contains(output)) {
      throw new TensorException(
          "The network has no output \"%s\" that is yet to be mapped back. Use one of %s."
              .formatted(output, unmapped));
    }
    List<PreprocessingStep> steps = Targets.steps(fitted.steps, classes(), output, target);
    return new SavedModel(manifest.withOutputSteps(steps), weights, python);
  }

  /** Returns the network. */
  public Weights weights() {
    return weights;
  }

  /** Returns a digest of all that it holds, which is the same for equal models. */
  public String digest() {
    return HexFormat.of()
        .formatHex(
            WeightsFile.newDigest().digest(Json.write(manifest).getBytes(StandardCharsets.UTF_8)));
  }
}
