package io.sparktensor.ml;

import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.PythonFunction;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * A saved model's {@code manifest.json}. It has the lowest version that can hold its contents.
 *
 * @param networkOutputs what the {@code outputSteps} turn into the outputs; empty if there are none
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
    @JsonInclude(JsonInclude.Include.NON_EMPTY) List<PreprocessingStep> outputSteps)
    implements Serializable {
  private static final int PLAIN = 1;

  /** A model with code has at least this, so that no release opens it without asking for trust. */
  private static final int WITH_CODE = 2;

  /** A model with class names or output steps has this. */
  private static final int WITH_CLASSES = 3;

  static ModelManifest of(Signature signature, List<Port> outputs, Weights weights) {
    return new ModelManifest(
        versionOf(signature.steps(), false),
        signature.inputs(),
        signature.steps(),
        signature.features(),
        List.copyOf(outputs),
        weights.kind(),
        weights.blockClass(),
        weights.sha256,
        Map.of(),
        List.of(),
        List.of());
  }

  /** {@code what} names the text in errors. */
  static ModelManifest parse(String what, String text) {
    ObjectNode stored = Json.readStored(what, text, WITH_CLASSES);
    stored.putIfAbsent("classes", stored.objectNode());
    stored.putIfAbsent("networkOutputs", stored.arrayNode());
    stored.putIfAbsent("outputSteps", stored.arrayNode());
    return Json.read(what, stored, ModelManifest.class);
  }

  ModelManifest withClasses(Map<String, List<String>> names) {
    return new ModelManifest(
        versionOf(steps, !names.isEmpty() || !outputSteps.isEmpty()),
        inputs,
        steps,
        features,
        outputs,
        weights,
        blockClass,
        sha256,
        names,
        networkOutputs,
        outputSteps);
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
        all);
  }

  List<Port> ofNetwork() {
    return outputSteps.isEmpty() ? outputs : networkOutputs;
  }

  private static int versionOf(List<PreprocessingStep> steps, boolean hasClassesOrOutputSteps) {
    return hasClassesOrOutputSteps
        ? WITH_CLASSES
        : PythonFunction.in(steps).isEmpty() ? PLAIN : WITH_CODE;
  }
}
