package io.sparktensor.ml;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.preprocess.EncodeEach;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.stream.IntStream;

/** A model's inputs, preprocessing steps and features, as found by running on example rows. */
record Signature(List<Port> inputs, List<PreprocessingStep> steps, List<Port> features) {
  static Signature of(Preprocessor preprocessor, Batch example, List<String> features) {
    Pad pad = Pad.endOf(preprocessor.steps);
    Set<String> needed = new HashSet<>(features);
    pad.columns().forEach(each -> needed.remove(each.mask()));
    pad.columns().forEach(each -> needed.add(each.column()));
    List<PreprocessingStep> given = Pad.before(preprocessor.steps);
    Preprocessor steps = new Preprocessor(given).leadingTo(needed, example);
    if (steps.steps.isEmpty() && !given.isEmpty()) {
      throw new TensorException(
          "The preprocessor writes %s, and none of that reaches the features %s, so prediction would skip it. Name the columns that it writes as the features, or leave it out."
              .formatted(
                  PreprocessingStep.declared(given).stream()
                      .map(PreprocessingStep.Declared::output)
                      .distinct()
                      .toList(),
                  features));
    }
    Batch raw =
        example.select(
            example.columnNames().stream().filter(needed::contains).toArray(String[]::new));
    List<PreprocessingStep> stored = new ArrayList<>(steps.steps);
    if (!pad.columns().isEmpty()) {
      stored.add(pad);
    }
    List<PreprocessingStep> parsed = Preprocessor.parse(new Preprocessor(stored).toJson()).steps;
    Batch prepared = steps.apply(raw);
    return new Signature(
        raw.columnNames().stream().map(name -> input(raw, name, parsed)).toList(),
        parsed,
        features.stream().map(name -> feature(prepared, name, pad)).toList());
  }

  private static Port input(Batch raw, String name, List<PreprocessingStep> steps) {
    boolean encodedEach =
        steps.stream()
            .anyMatch(step -> step instanceof EncodeEach each && each.reads().contains(name));
    Port port = Port.ofInput(raw, name, encodedEach);
    Pad.Padded padded = Pad.endOf(steps).of(name);
    return padded == null ? port : port.with(padded::pads, TensorSpec.ANY);
  }

  private static Port feature(Batch prepared, String name, Pad pad) {
    Pad.Padded padded = pad.of(name);
    if (padded == null) {
      return Port.of(prepared, name);
    }
    Port values = Port.of(prepared, padded.column());
    // A ragged column leaves every axis open, and only the padded ones may vary.
    int[] first =
        Internals.columns(prepared).column(padded.column()).tensors(0).stream()
            .filter(Objects::nonNull)
            .findFirst()
            .orElseThrow()
            .shape();
    boolean isMask = name.equals(padded.mask());
    return new Port(
        name,
        isMask ? padded.maskDtype().toString() : values.dtype(),
        IntStream.range(0, first.length)
            .filter(axis -> !isMask || padded.pads(axis))
            .mapToObj(axis -> padded.pads(axis) ? padded.length() : first[axis])
            .toList());
  }
}
