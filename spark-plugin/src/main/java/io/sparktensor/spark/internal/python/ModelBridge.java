package io.sparktensor.spark.internal.python;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.prep.Json;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.internal.ml.Applied;
import io.sparktensor.spark.internal.ml.StepSchemas;
import io.sparktensor.spark.internal.schema.StructFields;
import io.sparktensor.spark.ml.PreprocessorModel;
import io.sparktensor.spark.ml.TensorEstimator;
import io.sparktensor.spark.ml.TensorTransformer;
import io.sparktensor.torch.LoadedModel;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.Params;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.jspecify.annotations.Nullable;

/** What {@code spark_tensor.ml} calls. Preprocessors cross as their JSON. */
public final class ModelBridge {
  /**
   * Fits a stage of {@code io.sparktensor.spark.ml}, or with no frame, takes one that needs no
   * fitting.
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

  /** Returns a model with no weights and no outputs yet, for its features. */
  public SavedModel draft(List<String> chain, Dataset<Row> example, List<String> features) {
    SavedModel draft =
        SavedModel.of(
            Weights.of(Weights.Kind.ONNX, new byte[0], ""),
            parse(chain),
            Tensors.head(example, Integer.MAX_VALUE),
            features,
            List.of());
    draft
        .inputs()
        .forEach(input -> Applied.requireRaw(example.schema().apply(input.name()), draft));
    return draft;
  }

  public Dataset<Row> prepared(SavedModel draft, Dataset<Row> example) {
    return PreprocessorModel.of(draft.preprocessor()).transform(example);
  }

  public void save(
      SavedModel draft,
      Dataset<Row> example,
      String outputs,
      String kind,
      String file,
      String folder)
      throws IOException {
    SavedModel model =
        SavedModel.of(
            Checks.choice("The format", kind, Weights.Kind.class) == Weights.Kind.ONNX
                ? Weights.onnx(Path.of(file))
                : Weights.torchScript(Path.of(file)),
            draft.preprocessor(),
            Tensors.head(example, Integer.MAX_VALUE),
            draft.features().stream().map(Port::name).toList(),
            List.of(Json.read("The outputs", outputs, Port[].class)));
    if (model.weights().kind() == Weights.Kind.ONNX
        && ModelBridge.class
                .getClassLoader()
                .getResource("ai/djl/onnxruntime/engine/OrtEngine.class")
            != null) {
      // The exporter writes operators that the runtime lacks for some dtypes.
      LoadedModel.open(model, "cpu").close();
    }
    Predictor.save(example.sparkSession(), model, folder);
  }

  public Dataset<Row> predict(
      Dataset<Row> frame,
      String folder,
      @Nullable List<String> features,
      @Nullable List<String> keep,
      int batchSize,
      String device,
      boolean arrays,
      @Nullable ResourceProfile resources)
      throws IOException {
    Predictor predictor =
        Predictor.load(frame.sparkSession(), folder)
            .batchSize(batchSize)
            .device(device)
            .asArrays(arrays);
    predictor = resources == null ? predictor : predictor.resources(resources);
    predictor = features == null ? predictor : predictor.features(features.toArray(String[]::new));
    return (keep == null ? predictor : predictor.keep(keep.toArray(String[]::new))).predict(frame);
  }

  private static Preprocessor parse(List<String> chain) {
    return chain.stream().map(Preprocessor::parse).reduce(Preprocessor.none(), Preprocessor::then);
  }
}
