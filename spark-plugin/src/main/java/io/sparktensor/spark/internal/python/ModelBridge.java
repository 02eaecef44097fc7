package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.internal.preprocess.Tokenize;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.internal.ml.ModelFiles;
import io.sparktensor.spark.ml.PreprocessorModel;
import io.sparktensor.spark.ml.TensorEstimator;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.spark.ml.param.Param;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.jspecify.annotations.Nullable;

/**
 * What Python's stages and {@code predict} call. A {@code chain} is a list of preprocessors as
 * JSON.
 */
public final class ModelBridge {
  private static final String TOKENIZERS = "/ai/djl/huggingface/tokenizers/jni/LibUtils.class";

  /** Fits the estimator of this name with these params, and returns its steps as JSON. */
  public String steps(String stageName, String params, Dataset<Row> frame)
      throws ReflectiveOperationException, IOException {
    TensorEstimator stage =
        Class.forName(TensorEstimator.class.getPackageName() + "." + stageName)
            .asSubclass(TensorEstimator.class)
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
    return stage.fit(frame).preprocessor().toJson();
  }

  public Dataset<Row> transform(List<String> chain, Dataset<Row> frame) {
    return PreprocessorModel.of(parse(chain)).transform(frame);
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

  /** Returns null if the model tokenizes, and the session lacks the library for that. */
  public @Nullable Dataset<Row> predict(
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
    if (ModelInternals.steps(model.preprocessor()).stream().anyMatch(Tokenize.class::isInstance)
        && ModelBridge.class.getResource(TOKENIZERS) == null) {
      return null;
    }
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
