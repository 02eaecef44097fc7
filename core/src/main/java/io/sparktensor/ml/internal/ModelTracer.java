package io.sparktensor.ml.internal;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Learns a model's outputs from trial runs on example rows: their dtypes, which of their axes vary,
 * and whether padding changes them. The caller runs the network on {@link #arguments}, and passes
 * the results to {@link #finish}.
 */
public final class ModelTracer {
  private final Batch example;
  private final List<PreprocessingStep> steps;
  private final SavedModel model;
  private final Pad pad;
  private final List<ExampleInput> trials;

  public ModelTracer(
      List<PreprocessingStep> steps,
      List<Pad.Padded> padded,
      Batch example,
      List<String> features) {
    this.example = example;
    this.steps = steps;
    this.pad = new Pad(padded, List.of(), false);
    Weights none = Weights.of(Weights.Kind.ONNX, new byte[0], "");
    this.model = SavedModel.of(none, with(pad), example, features, List.of());
    Batch raw = example.select(model.inputs().stream().map(Port::name).toArray(String[]::new));
    Preprocessor kept =
        ModelInternals.preprocessor(Pad.before(ModelInternals.steps(model.preprocessor())));
    this.trials =
        ExampleInput.all(withoutNulls(NetworkArguments.oneForEach(example, kept.apply(raw))), pad);
  }

  /** Returns the model so far, which has no weights and no outputs. */
  public SavedModel model() {
    return model;
  }

  /** Returns the network's arguments for each trial. In the last, no free length is under 2. */
  public List<List<TensorView>> arguments() {
    return trials.stream()
        .map(trial -> NetworkArguments.of(trial.padded(), model.features(), pad))
        .toList();
  }

  /** Returns the finished model. {@code results} has the network's outputs for each trial. */
  public SavedModel finish(Weights weights, List<String> names, List<List<TensorView>> results) {
    for (int i = 0; i < trials.size(); i++) {
      int rows = trials.get(i).unpadded().rows();
      if (results.get(i).size() != names.size()
          || results.get(i).stream()
              .anyMatch(each -> each.shape().length == 0 || each.shape()[0] != rows)) {
        throw new TensorException(
            "For %d rows, the network gives %s, and the outputs are named %s. Name each, and give each a first axis of the rows."
                .formatted(rows, results.get(i), names));
      }
    }
    List<Port> outputs = new ArrayList<>();
    List<Pad.Cut> cuts = new ArrayList<>();
    boolean byLength = trials.size() > 1 && !hasMask();
    for (String name : names) {
      List<TensorView> perTrial = results.stream().map(each -> each.get(outputs.size())).toList();
      outputs.add(output(name, perTrial, cuts));
      byLength = byLength || (trials.size() > 1 && changesWithPadding(name, perTrial, cuts));
    }
    List<String> features = model.features().stream().map(Port::name).toList();
    return SavedModel.of(
        weights, with(new Pad(pad.columns(), cuts, byLength)), example, features, outputs);
  }

  /** Without a mask, padding may change any row's answer, even if the few trial rows agree. */
  private boolean hasMask() {
    return pad.columns().stream()
        .anyMatch(each -> !each.mask().isEmpty() || each.column().endsWith("mask"));
  }

  /** Returns whether a row's output alone differs from its output with more padding. */
  private boolean changesWithPadding(String output, List<TensorView> results, List<Pad.Cut> cuts) {
    int last = trials.size() - 1;
    List<TensorView> together = trials.get(last).rowsOf(output, results.get(last), cuts);
    return IntStream.range(1, last)
        .anyMatch(
            i ->
                !agree(
                    trials.get(i).rowsOf(output, results.get(i), cuts).get(0),
                    together.get(i - 1)));
  }

  private Port output(String name, List<TensorView> results, List<Pad.Cut> cuts) {
    List<Integer> shape = new ArrayList<>();
    for (int axis = 0; axis < results.get(0).shape().length - 1; axis++) {
      int at = axis;
      List<Integer> lengths = results.stream().map(each -> each.shape()[at + 1]).toList();
      boolean varies = Set.copyOf(lengths).size() > 1;
      shape.add(varies ? TensorSpec.ANY : lengths.get(0));
      if (varies) {
        pad.columns().stream()
            .flatMap(
                each ->
                    trials
                        .get(0)
                        .axes(each)
                        .mapToObj(own -> new Pad.Cut(name, at, each.column(), own)))
            .filter(
                cut ->
                    lengths.equals(
                        trials.stream().map(t -> t.length(cut.column(), cut.axis())).toList()))
            .findFirst()
            .ifPresent(cuts::add);
      }
    }
    return new Port(name, results.get(0).dtype().toString(), shape);
  }

  private Preprocessor with(Pad last) {
    return ModelInternals.preprocessor(Stream.concat(steps.stream(), Stream.of(last)).toList());
  }

  /** Returns the features of the rows that have no null, since a network cannot be run on one. */
  private BatchColumns withoutNulls(BatchColumns all) {
    List<Column> columns =
        model.features().stream()
            .map(Port::name)
            .map(pad::source)
            .distinct()
            .map(all::column)
            .toList();
    for (Column column : columns) {
      if (column.type().form() == ColumnType.Form.LIST
          && pad.of(column.name()) == null
          && model.features().stream()
              .noneMatch(f -> f.name().equals(column.name()) && NetworkArguments.isRagged(f, pad))
          && column.tensors(0).stream()
                  .filter(Objects::nonNull)
                  .map(TensorView::size)
                  .distinct()
                  .count()
              > 1) {
        throw new TensorException(
            "The arrays in column \"%s\" differ in length. Give it a padding; or in the example, make it ragged with tensor_as_ragged(column)."
                .formatted(column.name()));
      }
    }
    int[] whole =
        IntStream.range(0, all.rows())
            .filter(row -> columns.stream().allMatch(column -> column.isPresent(row)))
            .toArray();
    if (whole.length == 0) {
      throw new TensorException("No row of the example has all of the features. Give other rows.");
    }
    return new BatchColumns(columns, all.arena()).take(whole);
  }

  /** Compares two tensors, with a tolerance for floats that were summed in another order. */
  private static boolean agree(TensorView left, TensorView right) {
    if (!Arrays.equals(left.shape(), right.shape())) {
      return false;
    }
    double[] ones = Internals.tensor(left).cast(DType.FLOAT64).toDoubleArray();
    double[] others = Internals.tensor(right).cast(DType.FLOAT64).toDoubleArray();
    double most = Arrays.stream(ones).map(Math::abs).filter(Double::isFinite).max().orElse(0);
    double noise =
        !left.dtype().isFloating() ? 0 : most * (left.dtype().bytes() == 2 ? 1e-2 : 2e-5);
    return IntStream.range(0, ones.length)
        .allMatch(
            i -> Double.compare(ones[i], others[i]) == 0 || Math.abs(ones[i] - others[i]) <= noise);
  }
}
