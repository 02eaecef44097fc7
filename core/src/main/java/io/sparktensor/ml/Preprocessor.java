package io.sparktensor.ml;

import static java.util.Objects.requireNonNull;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.PreprocessingErrors;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.UserFunction;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Fitted preprocessing, with no Spark in it: a chain of steps from one batch to another. Training,
 * batch prediction and serving all run this code. Columns that no step writes pass through.
 */
@DefaultSerializer(JavaSerializer.class)
public final class Preprocessor implements TensorFunction<Batch, Batch> {
  private static final int VERSION = 1;

  final List<PreprocessingStep> steps;

  private record Stored(int version, List<PreprocessingStep> steps) {}

  Preprocessor(List<PreprocessingStep> steps) {
    this.steps = List.copyOf(steps);
  }

  /** Returns a preprocessor with no steps. */
  public static Preprocessor none() {
    return new Preprocessor(List.of());
  }

  /** Reads what {@link #toJson} wrote. */
  public static Preprocessor parse(String json) {
    String what = "This preprocessor";
    return new Preprocessor(
        Json.read(what, Json.readStored(what, json, VERSION), Stored.class).steps());
  }

  /** Returns a preprocessor that runs these steps and then those of {@code next}. */
  public Preprocessor then(Preprocessor next) {
    return new Preprocessor(Stream.concat(steps.stream(), next.steps.stream()).toList());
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

    return Json.write(new Stored(VERSION, steps));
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
