package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;

/** Finds the steps that map a prediction back, from the steps that made the column it predicts. */
public final class Targets {
  private Targets() {}

  /**
   * Returns the steps for {@code output}, which predicts the column {@code target}. They undo its
   * scalers in place, or add its class name as {@code predicted_TARGET}.
   *
   * @param classes the class names by label column
   */
  public static List<PreprocessingStep> steps(
      List<PreprocessingStep> fitted,
      Map<String, List<String>> classes,
      String output,
      String target) {
    List<PreprocessingStep.Declared> declared = PreprocessingStep.declared(fitted);
    List<PreprocessingStep> found = mapping(declared, classes, output, target);
    if (found.isEmpty()) {
      Set<String> known = new TreeSet<>(classes.keySet());
      declared.forEach(step -> known.add(step.output()));
      known.removeIf(name -> mapping(declared, classes, output, name).isEmpty());
      throw new TensorException(
          "Cannot map \"%s\" back: no scaler or encoder of single categories writes \"%s\", and it has no class names. The columns that can be targets are %s."
              .formatted(output, target, known));
    }
    return found;
  }

  private static List<PreprocessingStep> mapping(
      List<PreprocessingStep.Declared> fitted,
      Map<String, List<String>> classes,
      String output,
      String target) {
    List<Unscale> undone = unscaling(fitted, output, target);
    if (!undone.isEmpty()) {
      return List.copyOf(undone);
    }
    String name = "predicted_" + target;
    String column = target;
    for (int i = fitted.size() - 1; i >= 0; i--) {
      PreprocessingStep.Declared step = fitted.get(i);
      if (!step.output().equals(column)) {
        continue;
      }
      if (step instanceof Encode encoder) {
        List<String> names = names(encoder, classes.getOrDefault(encoder.input(), List.of()));
        return List.of(
            new Classify(output, name, names, encoder.keepUnknown() && !encoder.oneHot()));
      }
      if (!(step instanceof Impute imputer)) {
        return List.of();
      }
      column = imputer.input();
    }
    List<String> names = classes.getOrDefault(column, List.of());
    return names.isEmpty() ? List.of() : List.of(new Classify(output, name, names, false));
  }

  /** Returns an encoder's categories. One that numbers a class is replaced by that class's name. */
  private static List<String> names(Encode encoder, List<String> classes) {
    return encoder.categories().stream()
        .map(
            category ->
                encoder.kind() == Encode.Kind.NUMBERS
                        && category.matches("\\d{1,9}")
                        && Integer.parseInt(category) < classes.size()
                    ? classes.get(Integer.parseInt(category))
                    : category)
        .toList();
  }

  /** Follows a column back through scalers, imputers and a concatenation. */
  private static List<Unscale> unscaling(
      List<PreprocessingStep.Declared> fitted, String output, String target) {
    List<Unscale> found = new ArrayList<>();
    String column = target;
    for (int i = fitted.size() - 1; i >= 0; i--) {
      PreprocessingStep.Declared step = fitted.get(i);
      if (!step.output().equals(column)) {
        continue;
      }
      if (step instanceof Scale scaler) {
        List<Double> scale =
            scaler.scale().stream().map(each -> each == Scale.NOISY_CONSTANT ? 1.0 : each).toList();
        found.add(new Unscale(output, output, scaler.layout(), scaler.shift(), scale));
      } else if (!(step instanceof Impute)) {
        if (step instanceof Concatenate joining) {
          found.addAll(ofParts(fitted.subList(0, i), output, joining));
        }
        break;
      }
      column = step.reads().get(0);
    }
    return found;
  }

  /** Returns one step that undoes the scalers of all joined columns, or none if they have none. */
  private static List<Unscale> ofParts(
      List<PreprocessingStep.Declared> before, String output, Concatenate joining) {
    int width = joining.widths().stream().reduce(0, Math::addExact);
    List<Double> shift = new ArrayList<>(Collections.nCopies(width, 0.0));
    List<Double> scale = new ArrayList<>(Collections.nCopies(width, 1.0));
    boolean scaled = false;
    int start = 0;
    for (int part = 0; part < joining.inputs().size(); part++) {
      for (Unscale step : unscaling(before, output, joining.inputs().get(part))) {
        int size = step.shift().size();
        if (size > 1 && Objects.requireNonNullElse(step.layout().axis(), -1) != -1) {
          // Flattening has lost which elements share a channel.
          return List.of();
        }
        scaled = true;
        for (int i = 0; i < joining.widths().get(part); i++) {
          double factor = step.scale().get(i % size);
          shift.set(start + i, shift.get(start + i) * factor + step.shift().get(i % size));
          scale.set(start + i, scale.get(start + i) * factor);
        }
      }
      start += joining.widths().get(part);
    }
    StatisticLayout layout = new StatisticLayout(null, List.of(width));
    return scaled ? List.of(new Unscale(output, output, layout, shift, scale)) : List.of();
  }
}
