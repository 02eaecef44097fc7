package io.sparktensor.ml;

import static java.util.Objects.requireNonNull;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.Moments;
import io.sparktensor.internal.preprocess.PreprocessingErrors;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.Targets;
import io.sparktensor.internal.preprocess.UserFunction;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * Fitted preprocessing, with no Spark in it: a chain of steps from one batch to another. Training,
 * batch prediction and serving all run this code. Columns that no step writes pass through.
 */
@DefaultSerializer(JavaSerializer.class)
public final class Preprocessor implements TensorFunction<Batch, Batch> {
  private static final int VERSION = 1;

  final List<PreprocessingStep> steps;

  /** By the column that each scaler writes. No step needs them, so a saved model has none. */
  private final Map<String, Moments.Summary> statistics;

  private record Stored(
      int version,
      List<PreprocessingStep> steps,
      @JsonInclude(JsonInclude.Include.NON_EMPTY) Map<String, Moments.Summary> statistics) {}

  Preprocessor(List<PreprocessingStep> steps) {
    this(steps, Map.of());
  }

  Preprocessor(List<PreprocessingStep> steps, Map<String, Moments.Summary> statistics) {
    this.steps = List.copyOf(steps);
    this.statistics = new TreeMap<>(statistics);
  }

  /** Returns a preprocessor with no steps. */
  public static Preprocessor none() {
    return new Preprocessor(List.of());
  }

  /** Reads what {@link #toJson} wrote. */
  public static Preprocessor parse(String json) {
    String what = "This preprocessor";
    ObjectNode tree = Json.readStored(what, json, VERSION);
    tree.putIfAbsent("statistics", tree.objectNode());
    Stored stored = Json.read(what, tree, Stored.class);
    return new Preprocessor(stored.steps(), stored.statistics());
  }

  /** Returns a preprocessor that runs these steps and then those of {@code next}. */
  public Preprocessor then(Preprocessor next) {
    Map<String, Moments.Summary> both = new HashMap<>(statistics);
    both.putAll(next.statistics);
    return new Preprocessor(Stream.concat(steps.stream(), next.steps.stream()).toList(), both);
  }

  /** Returns the statistics of the last fitted scaler that writes the column {@code output}. */
  public ScalerStatistics statistics(String output) {
    Moments.Summary found = statistics.get(output);
    if (found == null) {
      throw new TensorException(
          "No scaler has statistics for \"%s\". Use one of %s, or fit it again if an earlier release did."
              .formatted(output, statistics.keySet()));
    }
    int[] shape = found.shape().stream().mapToInt(Integer::intValue).toArray();
    Function<List<Double>, Tensor> tensor =
        values ->
            Tensor.of(values.stream().mapToDouble(Double::doubleValue).toArray()).reshape(shape);
    return new ScalerStatistics(
        tensor.apply(found.mean()),
        tensor.apply(found.std()),
        tensor.apply(found.min()),
        tensor.apply(found.max()));
  }

  /**
   * Returns a preprocessor that maps the column {@code output} back, which predicts the column
   * {@code target} that these steps write. If that was scaled, the output is replaced by float64 in
   * the raw unit. If it was encoded, the output holds ids or a score for each category, and the
   * category is added as the text column {@code predicted_TARGET}. Functions are not undone.
   */
  public Preprocessor inverse(String output, String target) {
    return new Preprocessor(Targets.steps(steps, Map.of(), output, target));
  }

  @Override
  public Batch apply(Batch batch) {
    BatchColumns result = Internals.columns(batch);
    for (PreprocessingStep step : steps) {
      try {
        result = step.apply(result);
      } catch (TensorException e) {
        throw step instanceof UserFunction || BadRows.in(e) != null
            ? e
            : PreprocessingErrors.forModel(e);
      }
    }
    return Internals.batch(result);
  }

  /**
   * Returns the steps as JSON, for {@link #parse}.
   *
   * @throws TensorException if it has a function that was not given as a class
   */
  public String toJson() {

    return Json.write(new Stored(VERSION, steps, statistics));
  }

  /**
   * Returns the steps that some columns depend on, and replaces {@code needed} with the columns
   * that those read. A step for the label alone is left out, so that the label is not missed.
   */
  Preprocessor leadingTo(Set<String> needed, Batch example) {
    int last = steps.size() - 1;
    while (last >= 0 && steps.get(last) instanceof PreprocessingStep.Declared) {
      last--;
    }
    // A function may read anything that is there before it, which only a run can tell.
    Map<Integer, List<String>> before = new HashMap<>();
    Batch rows = example;
    for (int i = 0; i <= last; i++) {
      PreprocessingStep step = steps.get(i);
      if (!(step instanceof PreprocessingStep.Declared known)
          || rows.columnNames().containsAll(known.reads())) {
        before.put(i, rows.columnNames());
        rows = i == last ? rows : new Preprocessor(List.of(step)).apply(rows);
      }
    }
    Deque<PreprocessingStep> kept = new ArrayDeque<>();
    for (int i = steps.size() - 1; i >= 0; i--) {
      if (i < last && !before.containsKey(i)) {
        continue;
      }
      if (!(steps.get(i) instanceof PreprocessingStep.Declared step)) {
        needed.clear();
        needed.addAll(requireNonNull(before.get(i)));
        kept.addFirst(steps.get(i));
      } else if (needed.remove(step.output())) {
        needed.addAll(step.reads());
        kept.addFirst(step);
      }
    }
    return new Preprocessor(List.copyOf(kept));
  }
}
