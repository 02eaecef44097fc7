package io.sparktensor.spark.internal.python;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.python.PythonPool;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.ml.internal.ModelTracer;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.internal.ml.AppliedSteps;
import io.sparktensor.torch.internal.Network;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

/** The Java side of one call of Python's {@code save_model}. Tensors are passed as cells. */
public final class ModelSaver implements AutoCloseable {
  private final SparkSession spark;
  private final PythonPool python;
  private final ModelTracer tracer;

  ModelSaver(
      List<PreprocessingStep> steps,
      List<Pad.Padded> padded,
      Dataset<Row> example,
      List<String> features,
      PythonSettings settings) {
    spark = example.sparkSession();
    python = new PythonPool(settings, steps);
    try {
      tracer =
          new ModelTracer(
              python.bind(steps), padded, Tensors.head(example, Integer.MAX_VALUE), features);
      SavedModel model = tracer.model();
      model
          .inputs()
          .forEach(input -> AppliedSteps.requireRaw(example.schema().apply(input.name()), model));
    } catch (RuntimeException | Error e) {
      python.close();
      throw e;
    }
  }

  /** Returns the ports of the network's features, as JSON. */
  public String features() {
    return Json.write(tracer.model().features());
  }

  public List<List<byte[]>> arguments() {
    return tracer.arguments().stream()
        .map(each -> each.stream().map(Cells::encode).toList())
        .toList();
  }

  /**
   * Writes the model, and returns whether only rows of one padded length may run together.
   *
   * @param results the network's for each trial, or null to run it here
   */
  public boolean save(
      String kind,
      String file,
      List<String> outputs,
      Map<String, List<String>> classes,
      @Nullable List<List<byte[]>> results,
      String folder)
      throws IOException {
    boolean onnx = Checks.choice("The format", kind, Weights.Kind.class) == Weights.Kind.ONNX;
    Weights weights = onnx ? Weights.onnx(Path.of(file)) : Weights.torchScript(Path.of(file));
    boolean hasOnnxRuntime =
        ModelSaver.class.getClassLoader().getResource("ai/djl/onnxruntime/engine/OrtEngine.class")
            != null;
    SavedModel model;
    if (results != null) {
      List<List<TensorView>> views =
          results.stream().map(each -> each.stream().map(Cells::decode).toList()).toList();
      model = tracer.finish(weights, List.copyOf(outputs), views);
      if (onnx && hasOnnxRuntime) {
        // The exporter writes operators that the runtime lacks for some dtypes.
        new Network(weights, OptionalInt.empty(), 0).close();
      }
    } else if (hasOnnxRuntime) {
      model = Network.traceOutputs(tracer, weights, List.copyOf(outputs));
    } else {
      throw new TensorException(
          "An ONNX file is run once, to learn its outputs, and this session lacks the engine. Build it with st.configure(builder, engines=\"onnx\").");
    }
    Predictor.save(spark, model.withClasses(classes), folder);
    return Pad.endOf(ModelInternals.steps(model.preprocessor())).byLength();
  }

  @Override
  public void close() {
    python.close();
  }
}
