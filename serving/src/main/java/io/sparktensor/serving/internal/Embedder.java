package io.sparktensor.serving.internal;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.preprocess.Embedding;
import io.sparktensor.internal.preprocess.Prefix;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.Tokenize;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * An embedding model, split after its tokenizer. Each request gets its prompt and its ids on its
 * own thread. So requests with different prompts share a batch, and their tokens can be counted.
 */
public record Embedder(SavedModel model, Embedding embedding, Prefix prefix, Tokenize tokenize) {
  /** Loads the tokenizer. Returns null unless it is an embedding model. */
  public static @Nullable Embedder of(SavedModel model) {
    Embedding embedding = ModelInternals.embedding(model);
    if (embedding == null) {
      return null;
    }
    List<PreprocessingStep> steps = ModelInternals.steps(model.preprocessor());
    Tokenize tokenize = (Tokenize) steps.get(1);
    tokenize.load();
    return new Embedder(model, embedding, (Prefix) steps.get(0), tokenize);
  }

  /** Returns the rest of the model, which takes what {@link #ids} gives. */
  public SavedModel takingIds() {
    return ModelInternals.takingIds(
        model, new Port(tokenize.output(), DType.INT32.toString(), List.of(TensorSpec.ANY)));
  }

  String defaultPrompt() {
    return prefix.text();
  }

  Port output() {
    return model.outputs().get(0);
  }

  Batch ids(List<String> texts, String prompt) {
    Column column = Column.ofValues(prefix.input(), texts, null);
    return ids(Internals.batch(BatchColumns.onHeap(List.of(column))), prompt);
  }

  Batch ids(Batch texts, String prompt) {
    Prefix chosen = new Prefix(prefix.input(), prefix.output(), prompt);
    return Internals.batch(tokenize.apply(chosen.apply(Internals.columns(texts))))
        .select(tokenize.output());
  }

  long countTokens(Batch ids) {
    Column column = Internals.columns(ids).column(tokenize.output());
    return IntStream.range(0, column.rows()).mapToLong(row -> column.view(row).size()).sum();
  }
}
