package io.sparktensor.ml;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.Batch;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.PythonFunction;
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
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A network with its preprocessing and its signature. On disk, it is a folder: see docs/models.md.
 */
@DefaultSerializer(JavaSerializer.class)
public final class SavedModel implements Serializable {
  private static final String MANIFEST = "manifest.json";

  private final ModelManifest manifest;
  private final Preprocessor preprocessor;
  private final Weights weights;

  /** Null unless its code is trusted. */
  @SuppressWarnings("UnusedVariable") // Steps reads it.
  final @Nullable PythonSettings python;

  /** Reads one of a model's files by its name, from any store. */
  public interface Reader {
    byte[] read(String name) throws IOException;

    /** Is called for the weights. Override it to keep them off the heap. */
    default InputStream open(String name) throws IOException {
      return new ByteArrayInputStream(read(name));
    }
  }

  private SavedModel(ModelManifest manifest, Weights weights, @Nullable PythonSettings python) {
    this.python = python;
    this.manifest = manifest;
    this.preprocessor = new Preprocessor(manifest.steps());
    this.weights = weights;
  }

  /**
   * Takes the signature from some raw rows. Only the steps that lead to the features are kept, and
   * only the columns that those read become inputs.
   *
   * @param features the columns that the network takes after preprocessing, in its order
   * @param outputs what it gives, in its order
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

  public static SavedModel load(Path folder) throws IOException {
    if (Files.isRegularFile(folder)) {
      throw new TensorException(
          folder + " is a file, and a saved model is a folder. Give the folder that save made.");
    }
    return load(
        folder.toString(),
        new Reader() {
          @Override
          public byte[] read(String name) throws IOException {
            return Files.readAllBytes(folder.resolve(name));
          }

          @Override
          public InputStream open(String name) throws IOException {
            return Files.newInputStream(folder.resolve(name));
          }
        });
  }

  /** {@code where} names the folder in errors. */
  public static SavedModel load(String where, Reader files) throws IOException {
    try {
      String what = "The manifest of " + where;
      String text = new String(files.read(MANIFEST), StandardCharsets.UTF_8);
      ModelManifest manifest = ModelManifest.parse(what, text);
      Weights weights;
      try (InputStream in = files.open(fileOf(manifest.weights()))) {
        weights = Weights.read(manifest.weights(), in, manifest.blockClass());
      }
      if (!weights.sha256.equals(manifest.sha256())) {
        throw new TensorException(
            "The weights in "
                + where
                + " are not those that its manifest was saved with. Copy or save the model again.");
      }
      return new SavedModel(manifest, weights, null);
    } catch (NoSuchFileException | FileNotFoundException e) {
      throw new TensorException(
          "%s is no saved model: a file is missing, %s. Give the folder that save made."
              .formatted(where, e.getMessage()),
          e);
    }
  }

  /** Writes a new folder, which appears whole or not at all. */
  public void save(Path folder) throws IOException {
    Path target = folder.toAbsolutePath();
    if (Files.exists(target)) {
      throw new TensorException(
          folder + " exists. Save each version of a model to a folder of its own.");
    }
    Path draft = Files.createDirectories(target.resolveSibling("." + UUID.randomUUID()));
    Map<String, InputStream> files = files();
    try {
      for (Map.Entry<String, InputStream> file : files.entrySet()) {
        Files.copy(file.getValue(), draft.resolve(file.getKey()));
      }
      Files.move(draft, target, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      for (String name : files.keySet()) {
        Files.deleteIfExists(draft.resolve(name));
      }
      Files.deleteIfExists(draft);
    }
  }

  /**
   * Returns its files by name, for another store. The manifest is last, and should be written last.
   */
  public Map<String, InputStream> files() {
    Map<String, InputStream> files = new LinkedHashMap<>();
    files.put(fileOf(weights.kind()), weights.open());
    files.put(
        MANIFEST, new ByteArrayInputStream(Json.write(manifest).getBytes(StandardCharsets.UTF_8)));
    return files;
  }

  /** Returns whether it has Python functions. Loading it has run none of them. */
  public boolean hasCode() {
    return !PythonFunction.in(manifest.steps()).isEmpty();
  }

  /**
   * Returns the same model, with leave to run its Python functions, which can do anything that you
   * can. Without that, whatever would run them refuses.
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

  /** Returns the raw columns that a request or a DataFrame must have. */
  public List<Port> inputs() {
    return List.copyOf(manifest.inputs());
  }

  public Preprocessor preprocessor() {
    return preprocessor;
  }

  public List<Port> features() {
    return List.copyOf(manifest.features());
  }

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

  public Weights weights() {
    return weights;
  }

  /** Returns a digest of all that it holds, which is the same for equal models. */
  public String digest() {
    return HexFormat.of()
        .formatHex(
            Weights.newDigest().digest(Json.write(manifest).getBytes(StandardCharsets.UTF_8)));
  }

  /** Returns the version. */
  static int checkVersion(String what, String json, int known) {
    JsonNode version = Json.read(what, json, JsonNode.class).path("version");
    if (version.asInt() < 1 || version.asInt() > known) {
      throw new TensorException(
          "%s has the version \"%s\", and this release reads up to %d. Upgrade spark-tensor."
              .formatted(what, version, known));
    }
    return version.asInt();
  }

  private static String fileOf(Weights.Kind kind) {
    return switch (kind) {
      case ONNX -> "model.onnx";
      case TORCHSCRIPT -> "model.pt";
      case DJL -> "model.params";
    };
  }
}
