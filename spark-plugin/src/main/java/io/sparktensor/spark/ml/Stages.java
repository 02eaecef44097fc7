package io.sparktensor.spark.ml;

import static java.util.Objects.requireNonNull;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.preprocess.CategoryEncoder;
import io.sparktensor.internal.preprocess.ColumnStatistics;
import io.sparktensor.internal.preprocess.Encode;
import io.sparktensor.internal.preprocess.NumericColumn;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.RunImageSteps;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.internal.ml.AppliedSteps;
import io.sparktensor.spark.internal.ml.RowNames;
import io.sparktensor.spark.internal.ml.StepSchemas;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.StructFields;
import io.sparktensor.spark.internal.udf.BatchMapping;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.Params;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** What the stages share: reading params, fitting in one pass, and running steps on a DataFrame. */
final class Stages {
  private static final int BATCH_ROWS = 1024;
  private static final long BATCH_BYTES = 16 << 20;

  private Stages() {}

  static String uid(Class<?> stage) {
    return stage.getSimpleName() + "_" + UUID.randomUUID().toString().substring(24);
  }

  static <T> T value(Params stage, Param<T> param, T otherwise) {
    return stage.isDefined(param) ? stage.getOrDefault(param) : otherwise;
  }

  static <T> T required(Params stage, Param<T> param) {
    if (!stage.isDefined(param)) {
      throw new TensorException(
          "This %s has no %s. Set it.".formatted(stage.getClass().getSimpleName(), param.name()));
    }
    return stage.getOrDefault(param);
  }

  static Preprocessor only(PreprocessingStep step) {
    return ModelInternals.preprocessor(List.of(step));
  }

  static <T extends ColumnStatistics<T>> Preprocessor fit(
      Dataset<Row> data,
      List<String> inputs,
      List<String> outputs,
      Function<String, T> empty,
      BiFunction<T, String, Preprocessor> result) {
    inputs.forEach(name -> Schemas.field(data.schema(), name));

    List<T> statistics =
        new BatchMapping(Schemas.select(data, inputs), BATCH_ROWS, BATCH_BYTES, null)
            .tally(inputs.stream().map(empty).toList());
    return IntStream.range(0, inputs.size())
        .mapToObj(i -> result.apply(statistics.get(i), outputs.get(i)))
        .reduce(Preprocessor.none(), Preprocessor::then);
  }

  /** Returns the shape of a numeric column's rows: its hint, or that of its first row. */
  static List<Integer> rowShape(Dataset<Row> data, String name) {
    int[] shape =
        NumericColumn.require(StepSchemas.asNumbers(Schemas.field(data.schema(), name)))
            .spec()
            .shape()
            .orElse(null);
    if (shape == null || Arrays.stream(shape).anyMatch(length -> length == TensorSpec.ANY)) {
      Batch first =
          Tensors.head(data.select(Schemas.ref(name)).where(Schemas.ref(name).isNotNull()), 1);
      if (first.rows() == 0) {
        throw new TensorException(
            "Column \"%s\" has no row to tell its shape from. Fit on rows that have values."
                .formatted(name));
      }
      shape = requireNonNull(first.ragged(name, 0).get(0)).shape();
    }
    return Arrays.stream(shape).boxed().toList();
  }

  /** Runs all steps in one pass. With a user's function, a sample run finds the schema. */
  static Dataset<Row> transform(Dataset<Row> given, Preprocessor preprocessor) {
    Dataset<Row> wider = StructFields.added(given, StepSchemas.reads(preprocessor));
    Set<String> onlyRead = new HashSet<>(List.of(wider.columns()));
    List.of(given.columns()).forEach(onlyRead::remove);
    StepSchemas.declared(preprocessor).forEach(step -> onlyRead.remove(step.output()));
    Dataset<Row> result = runSteps(withStepSpelling(wider, preprocessor), preprocessor);
    return onlyRead.isEmpty() ? result : result.drop(onlyRead.toArray(String[]::new));
  }

  private static Dataset<Row> runSteps(Dataset<Row> data, Preprocessor preprocessor) {
    TensorMapper mapper =
        TensorMapper.of(data).batchSize(rowsPerBatch(preprocessor)).maxBatchBytes(BATCH_BYTES);
    StructType schema = data.schema();
    // Tasks need none of a scaler's statistics, which are larger than its step.
    Preprocessor steps = ModelInternals.preprocessor(ModelInternals.steps(preprocessor));
    TensorFunction<Batch, Batch> run =
        batch -> {
          try {
            return steps.apply(batch);
          } catch (TensorException e) {
            throw RowNames.named(e, batch, null);
          }
        };
    for (PreprocessingStep step : ModelInternals.steps(preprocessor)) {
      if (!(step instanceof PreprocessingStep.Declared declared)) {
        return marked(mapper.mapBatches(run), preprocessor);
      }
      schema = StepSchemas.after(schema, declared);
    }
    return mapper.schema(schema).mapBatches(run);
  }

  /** Renames the columns that a step names in another case, as {@code withColumn} would. */
  private static Dataset<Row> withStepSpelling(Dataset<Row> data, Preprocessor preprocessor) {
    List<String> columns = List.of(data.columns());
    Map<String, String> renamed = new HashMap<>();
    StepSchemas.reads(preprocessor)
        .forEach(name -> renamed.putIfAbsent(Schemas.spelled(name, columns), name));
    List<String> names = columns.stream().map(name -> renamed.getOrDefault(name, name)).toList();
    return names.equals(columns) ? data : data.toDF(names.toArray(String[]::new));
  }

  /** Records the steps in the metadata of the columns that they wrote. See {@link AppliedSteps}. */
  private static Dataset<Row> marked(Dataset<Row> result, Preprocessor preprocessor) {
    Dataset<Row> marked = result;
    for (PreprocessingStep.Declared step : StepSchemas.declared(preprocessor)) {
      StructType schema = marked.schema();
      String name = step.output();
      if (schema.getFieldIndex(name).isDefined()) {
        StructField field = AppliedSteps.mark(schema.apply(name), step, schema);
        marked = marked.withColumn(name, Schemas.ref(name).as(name, field.metadata()));
      }
    }
    return marked;
  }

  /** Bounds a batch by its results, since images and one-hot rows grow far larger. */
  private static int rowsPerBatch(Preprocessor preprocessor) {
    long bytes = 1;
    for (PreprocessingStep.Declared step : StepSchemas.declared(preprocessor)) {
      if (step instanceof RunImageSteps
          || (CategoryEncoder.in(step) instanceof Encode encoder && encoder.oneHot())) {
        ColumnType result = step.result(ColumnType.tensor("", TensorSpec.of(TensorKind.FIXED)));
        bytes += (long) Float.BYTES * Shapes.size(DType.BOOL, result.spec().shape().orElseThrow());
      }
    }
    return (int) Math.max(1, Math.min(BATCH_ROWS, BATCH_BYTES / bytes));
  }
}
