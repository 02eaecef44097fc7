package io.sparktensor.spark.internal.ml;

import io.sparktensor.TensorException;
import io.sparktensor.internal.preprocess.Impute;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.SavedModel;
import java.util.stream.LongStream;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Records in a column's metadata which fitted steps have written it, so that none runs twice. */
public final class AppliedSteps {
  private static final String KEY = "spark.tensor.applied";

  private AppliedSteps() {}

  /** Returns the step's output, marked with it and with the steps that wrote what it replaces. */
  public static StructField mark(
      StructField output, PreprocessingStep.Declared step, StructType before) {
    LongStream earlier =
        step.reads().contains(output.name()) && before.getFieldIndex(output.name()).isDefined()
            ? marks(before.apply(output.name()))
            : LongStream.empty();
    return new StructField(
        output.name(),
        output.dataType(),
        output.nullable(),
        new MetadataBuilder()
            .withMetadata(output.metadata())
            .putLongArray(KEY, LongStream.concat(earlier, LongStream.of(digest(step))).toArray())
            .build());
  }

  /** Refuses a model's input that one of its own steps has written. Imputing twice does no harm. */
  public static void requireRaw(StructField input, SavedModel model) {
    if (input.metadata().contains(KEY)
        && ModelInternals.steps(model.preprocessor()).stream()
            .filter(step -> !(step instanceof Impute))
            .mapToLong(AppliedSteps::digest)
            .anyMatch(digest -> marks(input).anyMatch(mark -> mark == digest))) {
      throw new TensorException(
          "Column \"%s\" has been through the model's own preprocessing, which would run twice. Give the raw rows."
              .formatted(input.name()));
    }
  }

  private static LongStream marks(StructField field) {
    return field.metadata().contains(KEY)
        ? LongStream.of(field.metadata().getLongArray(KEY))
        : LongStream.empty();
  }

  private static long digest(PreprocessingStep step) {
    return Json.write(step).hashCode();
  }
}
