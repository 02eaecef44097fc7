package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.annotation.JsonSubTypes;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.ColumnType;
import java.io.Serializable;
import java.util.List;

/** One fitted step. It writes one column, unless it is a user's function. */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, property = "step")
@JsonSubTypes({
  @JsonSubTypes.Type(value = Concatenate.class, name = "concatenate"),
  @JsonSubTypes.Type(value = Scale.class, name = "scale"),
  @JsonSubTypes.Type(value = Impute.class, name = "impute"),
  @JsonSubTypes.Type(value = Encode.class, name = "encode"),
  @JsonSubTypes.Type(value = Hash.class, name = "hash"),
  @JsonSubTypes.Type(value = EncodeEach.class, name = "each"),
  @JsonSubTypes.Type(value = PrepareImage.class, name = "image"),
  @JsonSubTypes.Type(value = RunImageSteps.class, name = "imageSteps"),
  @JsonSubTypes.Type(value = UserFunction.class, name = "function"),
  @JsonSubTypes.Type(value = PythonFunction.class, name = "python"),
  @JsonSubTypes.Type(value = Pad.class, name = "pad")
})
public interface PreprocessingStep extends Serializable {
  BatchColumns apply(BatchColumns batch);

  /** Returns the step without what it runs on just now. */
  default PreprocessingStep stored() {
    return this;
  }

  /** A step whose columns are known without running it. */
  interface Declared extends PreprocessingStep {
    List<String> reads();

    String output();

    /** Returns the column that it writes, given the first that it reads. */
    ColumnType result(ColumnType input);
  }
}
