package io.sparktensor.ml;

import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.preprocess.Embedding;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.preprocess.Prefix;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.PythonFunction;
import io.sparktensor.internal.preprocess.Tokenize;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A saved model's {@code manifest.json}. It has the lowest version that can hold its contents.
 *
 * @param networkOutputs what the {@code outputSteps} turn into the outputs; empty if there are none
 * @param embedding null unless it is an embedding model
 * @param dataSha256 the checksum of an ONNX graph's external data; empty if it has none
 */
record ModelManifest(
    int version,
    List<Port> inputs,
    List<PreprocessingStep> steps,
    List<Port> features,
    List<Port> outputs,
    Weights.Kind weights,
    String blockClass,
    String sha256,
    @JsonInclude(JsonInclude.Include.NON_EMPTY) Map<String, List<String>> classes,
    @JsonInclude(JsonInclude.Include.NON_EMPTY) List<Port> networkOutputs,
    @JsonInclude(JsonInclude.Include.NON_EMPTY) List<PreprocessingStep> outputSteps,
    @JsonInclude(JsonInclude.Include.NON_NULL) @Nullable Embedding embedding,
    @JsonInclude(JsonInclude.Include.NON_EMPTY) String dataSha256)
    implements Serializable {
  private static final int PLAIN = 1;

  /** A model with code has at least this, so that no release opens it without asking for trust. */
  private static final int WITH_CODE = 2;

  /**
   * A model with class names, output steps or external data has this, as does an embedding model.
   */
  private static final int WITH_CLASSES = 3;

  static ModelManifest of(Signature signature, List<Port> outputs, Weights weights) {
    return new ModelManifest(
        versionOf(signature.steps(), weights.data != null),
        signature.inputs(),
        signature.steps(),
        signature.features(),
        List.copyOf(outputs),
        weights.kind(),
        weights.blockClass(),
        weights.network.sha256,
        Map.of(),
        List.of(),
        List.of(),
        null,
        weights.data == null ? "" : weights.data.sha256);
  }

  /** {@code what} names the text in errors. */
  static ModelManifest parse(String what, String text) {
    ObjectNode stored = Json.readStored(what, text, WITH_CLASSES);
    stored.putIfAbsent("classes", stored.objectNode());
    stored.putIfAbsent("networkOutputs", stored.arrayNode());
    stored.putIfAbsent("outputSteps", stored.arrayNode());
    stored.putIfAbsent("embedding", stored.nullNode());
    if (!stored.hasNonNull("dataSha256")) {
      stored.put("dataSha256", "");
    }
    ModelManifest manifest = Json.read(what, stored, ModelManifest.class);
    if (manifest.embedding != null && !manifest.embeds()) {
      throw new TensorException(
          what + " marks an embedding model, and has other steps or outputs. Save it again.");
    }
    return manifest;
  }

  private boolean embeds() {
    return steps.stream()
            .map(Object::getClass)
            .toList()
            .equals(List.of(Prefix.class, Tokenize.class, Pad.class))
        && outputs.size() == 1
        && outputs.get(0).dtype().equals(DType.FLOAT32.toString())
        && outputs.get(0).shape().size() == 1;
  }

  /** Returns this model with only its padding, for a caller that runs the other steps itself. */
  ModelManifest takingIds(Port ids) {
    return new ModelManifest(
        version,
        List.of(ids),
        List.of(Pad.endOf(steps)),
        features,
        outputs,
        weights,
        blockClass,
        sha256,
        classes,
        networkOutputs,
        outputSteps,
        embedding,
        dataSha256);
  }

  ModelManifest withClasses(Map<String, List<String>> names) {
    return new ModelManifest(
        versionOf(
            steps,
            !names.isEmpty()
                || !outputSteps.isEmpty()
                || embedding != null
                || !dataSha256.isEmpty()),
        inputs,
        steps,
        features,
        outputs,
        weights,
        blockClass,
        sha256,
        names,
        networkOutputs,
        outputSteps,
        embedding,
        dataSha256);
  }

  ModelManifest withOutputSteps(List<PreprocessingStep> more) {
    List<PreprocessingStep> all = Stream.concat(outputSteps.stream(), more.stream()).toList();
    return new ModelManifest(
        WITH_CLASSES,
        inputs,
        steps,
        features,
        OutputPorts.after(ofNetwork(), all),
        weights,
        blockClass,
        sha256,
        classes,
        ofNetwork(),
        all,
        null,
        dataSha256);
  }

  List<Port> ofNetwork() {
    return outputSteps.isEmpty() ? outputs : networkOutputs;
  }

  private static int versionOf(List<PreprocessingStep> steps, boolean needsVersion3) {
    return needsVersion3 ? WITH_CLASSES : PythonFunction.in(steps).isEmpty() ? PLAIN : WITH_CODE;
  }
}
