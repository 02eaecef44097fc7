package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.annotation.JsonSubTypes;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.ColumnType;
import java.io.Serializable;
import java.util.List;

/** One fitted preprocessing step. It writes one column, unless it pads or is a user's function. */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, property = "step")
@JsonSubTypes({
  @JsonSubTypes.Type(value = Concatenate.class, name = "concatenate"),
  @JsonSubTypes.Type(value = Scale.class, name = "scale"),
  @JsonSubTypes.Type(value = Unscale.class, name = "unscale"),
  @JsonSubTypes.Type(value = Classify.class, name = "classify"),
  @JsonSubTypes.Type(value = Impute.class, name = "impute"),
  @JsonSubTypes.Type(value = Encode.class, name = "encode"),
  @JsonSubTypes.Type(value = Hash.class, name = "hash"),
  @JsonSubTypes.Type(value = EncodeEach.class, name = "each"),
  @JsonSubTypes.Type(value = Prefix.class, name = "prefix"),
  @JsonSubTypes.Type(value = Tokenize.class, name = "tokenize"),
  @JsonSubTypes.Type(value = RunImageSteps.class, name = "imageSteps"),
  @JsonSubTypes.Type(value = UserFunction.class, name = "function"),
  @JsonSubTypes.Type(value = PythonFunction.class, name = "python"),
  @JsonSubTypes.Type(value = Pad.class, name = "pad")
})
public interface PreprocessingStep extends Serializable {
  BatchColumns apply(BatchColumns batch);

  /** Returns the {@link Declared} steps among {@code steps}. */
  static List<Declared> declared(List<PreprocessingStep> steps) {
    return steps.stream().filter(Declared.class::isInstance).map(Declared.class::cast).toList();
  }

  /** A step that declares which columns it reads and writes, so that a schema needs no run. */
  interface Declared extends PreprocessingStep {
    List<String> reads();

    String output();

    /** Returns the type of the column that it writes, given that of the first that it reads. */
    ColumnType result(ColumnType input);
  }

  /** A declared step that reads one column. */
  interface OneInput extends Declared {
    String input();

    @Override
    default List<String> reads() {
      return List.of(input());
    }
  }
}
