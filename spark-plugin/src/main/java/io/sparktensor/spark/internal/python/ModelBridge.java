package io.sparktensor.spark.internal.python;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.internal.ml.ModelFiles;
import io.sparktensor.spark.internal.ml.StepSchemas;
import io.sparktensor.spark.internal.schema.StructFields;
import io.sparktensor.spark.ml.PreprocessorModel;
import io.sparktensor.spark.ml.TensorEstimator;
import io.sparktensor.spark.ml.TensorTransformer;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.Params;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.jspecify.annotations.Nullable;

/**
 * What Python's stages, {@code save_model} and {@code predict} call. A {@code chain} is a list of
 * preprocessors as JSON.
 */
public final class ModelBridge {
  /**
   * Builds a stage of {@code io.sparktensor.spark.ml} from its params, fits it on {@code frame} if
   * it is an estimator, and returns its steps as JSON.
   */
  public String steps(String stageName, String params, @Nullable Dataset<Row> frame)
      throws ReflectiveOperationException, IOException {
    Params stage =
        Class.forName(TensorEstimator.class.getPackageName() + "." + stageName)
            .asSubclass(Params.class)
            .getConstructor()
            .newInstance();
    JsonNode values = new ObjectMapper().readTree(params);
    values
        .fieldNames()
        .forEachRemaining(
            name -> {
              Param<Object> param = stage.getParam(name);
              stage.set(param, param.jsonDecode(values.get(name).toString()));
            });
    return (stage instanceof TensorEstimator estimator
            ? estimator.fit(requireNonNull(frame)).preprocessor()
            : ((TensorTransformer) stage).preprocessor())
        .toJson();
  }

  public Dataset<Row> transform(List<String> chain, Dataset<Row> frame) {
    return PreprocessorModel.of(parse(chain)).transform(frame);
  }

  /** Adds the fields of structs that a model reads, as columns. */
  public Dataset<Row> withFields(List<String> chain, Dataset<Row> example, List<String> features) {
    return StructFields.added(
        StructFields.added(example, features), StepSchemas.reads(parse(chain)));
  }

  /** Applies the steps whose inputs are present, and skips the others, such as the label's. */
  public Dataset<Row> transformAvailable(List<String> chain, Dataset<Row> frame) {
    Set<String> columns = new HashSet<>(List.of(frame.columns()));
    List<PreprocessingStep> steps = new ArrayList<>();
    for (PreprocessingStep.Declared step : StepSchemas.declared(parse(chain))) {
      if (columns.containsAll(step.reads())) {
        columns.add(step.output());
        steps.add(step);
      }
    }
    return steps.isEmpty()
        ? frame
        : PreprocessorModel.of(ModelInternals.preprocessor(steps)).transform(frame);
  }

  public PythonSettings python(
      String executable, List<String> path, Map<String, String> environment) {
    return new PythonSettings(
        executable,
        List.copyOf(path),
        Map.copyOf(environment),
        0,
        PythonSettings.BATCH_JOB_TIMEOUT);
  }

  /** Starts to save a model. {@code padded} is JSON of {@link Pad.Padded}s. Close the result. */
  public ModelSaver saving(
      List<String> chain,
      String padded,
      Dataset<Row> example,
      List<String> features,
      PythonSettings python) {
    List<Pad.Padded> columns = List.of(Json.read("The padding", padded, Pad.Padded[].class));
    return new ModelSaver(ModelInternals.steps(parse(chain)), columns, example, features, python);
  }

  public Dataset<Row> predict(
      Dataset<Row> frame,
      String folder,
      @Nullable List<String> features,
      @Nullable List<String> keep,
      int batchSize,
      String device,
      boolean arrays,
      @Nullable ResourceProfile resources,
      boolean nullOnError,
      @Nullable String key,
      @Nullable PythonSettings python)
      throws IOException {
    SavedModel model = ModelFiles.load(frame.sparkSession(), folder);
    Predictor predictor =
        Predictor.of(python == null ? model : ModelInternals.trusting(model, python))
            .nullOnError(nullOnError)
            .batchSize(batchSize)
            .device(device)
            .asArrays(arrays);
    predictor = key == null ? predictor : predictor.key(key);
    predictor = resources == null ? predictor : predictor.resources(resources);
    predictor = features == null ? predictor : predictor.features(features.toArray(String[]::new));
    return (keep == null ? predictor : predictor.keep(keep.toArray(String[]::new))).predict(frame);
  }

  private static Preprocessor parse(List<String> chain) {
    return chain.stream().map(Preprocessor::parse).reduce(Preprocessor.none(), Preprocessor::then);
  }
}
