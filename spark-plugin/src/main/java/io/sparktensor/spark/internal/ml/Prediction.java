package io.sparktensor.spark.internal.ml;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.memory.HostMemory;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.internal.prep.Operation;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.internal.Steps;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.StructFields;
import io.sparktensor.spark.internal.session.SharedValues;
import io.sparktensor.spark.internal.udf.BatchMapping;
import io.sparktensor.spark.internal.udf.Step;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.Scorer;
import io.sparktensor.udt.internal.TensorFields;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Scores batches. The model is fetched and loaded once for each executor and device.
 *
 * @param sources the column of each of the model's inputs
 */
public record Prediction(
    ShippedModel model, Map<String, String> sources, List<String> kept, DeviceChoice device)
    implements Step.Overlapping {
  private static final long MAX_BATCH_BYTES = 256 << 20;
  private static final Duration KEEP_IDLE = Duration.ofMinutes(10);

  public static Dataset<Row> plan(
      Dataset<Row> table,
      SavedModel model,
      Map<String, String> renamed,
      List<String> keep,
      int batchSize,
      DeviceChoice device,
      boolean arrays,
      @Nullable ResourceProfile resources) {
    Dataset<Row> frame =
        StructFields.added(
            table,
            model.inputs().stream()
                .map(input -> renamed.getOrDefault(input.name(), input.name()))
                .toList());
    List<String> columns = List.of(frame.columns());
    List<String> kept = keep.stream().map(name -> Schemas.spelled(name, columns)).toList();
    Map<String, String> sources = new LinkedHashMap<>();
    model
        .inputs()
        .forEach(
            input ->
                sources.put(
                    input.name(),
                    Schemas.spelled(renamed.getOrDefault(input.name(), input.name()), columns)));
    check(frame.schema(), sources, model);
    StructType schema =
        new StructType(
            kept.stream()
                .map(name -> Schemas.field(frame.schema(), name))
                .toArray(StructField[]::new));
    for (Port output : model.outputs()) {
      if (kept.contains(output.name())) {
        throw new TensorException(
            "The column \"%s\" has the name of one of the model's outputs. Rename it, or leave it out of keep."
                .formatted(output.name()));
      }
      schema = schema.add(field(output, arrays));
    }
    Dataset<Row> needed =
        frame.select(
            Stream.concat(sources.values().stream(), kept.stream())
                .distinct()
                .map(Schemas::ref)
                .toArray(org.apache.spark.sql.Column[]::new));
    Prediction step =
        new Prediction(
            new ShippedModel(frame.sparkSession().sparkContext(), model), sources, kept, device);
    return new BatchMapping(needed, batchSize, MAX_BATCH_BYTES, resources)
        .apply(step, schema, false);
  }

  /**
   * Refuses on the driver what the schema shows to be wrong. A function hides the types after it.
   */
  private static void check(StructType schema, Map<String, String> sources, SavedModel model) {
    StructType raw = new StructType();
    for (Map.Entry<String, String> source : sources.entrySet()) {
      StructField field = Schemas.field(schema, source.getValue());
      Applied.requireRaw(field, model);
      raw = raw.add(source.getKey(), field.dataType(), true, field.metadata());
    }
    if (Steps.of(model.preprocessor()).stream().allMatch(Operation.Declared.class::isInstance)) {
      StructType prepared = StepSchemas.transformSchema(raw, model.preprocessor());
      for (Port feature : model.features()) {
        StructField field = Schemas.field(prepared, feature.name());
        DType wanted = DType.parse(feature.dtype());
        ColumnType column = Schemas.column(field);
        if (column.form() == ColumnType.Form.OTHER
            || !column.spec().dtype().orElse(wanted).fitsIn(wanted)) {
          throw new TensorException(
              "The network takes %s, and the column is %s. Cast it."
                  .formatted(
                      feature,
                      column.isTensor() ? column.spec() : field.dataType().simpleString()));
        }
      }
    }
  }

  private static StructField field(Port output, boolean arrays) {
    TensorSpec spec = output.spec().orElseThrow();
    DataType type = Schemas.sparkType(spec.dtype().orElseThrow());
    if (isOneValue(output.shape())) {
      return DataTypes.createStructField(output.name(), type, true);
    }
    for (int axis = 0; axis < output.shape().size(); axis++) {
      type = DataTypes.createArrayType(type);
    }
    return arrays
        ? DataTypes.createStructField(output.name(), type, true)
        : TensorFields.field(output.name(), spec);
  }

  private static boolean isOneValue(List<Integer> shape) {
    return shape.stream().allMatch(length -> length == 1);
  }

  @Override
  public HostMemory staging() {
    return gpu().isEmpty() ? PageableMemory.INSTANCE : Placement.pinned(gpu().getAsInt());
  }

  @Override
  public String name() {
    return "a prediction";
  }

  @Override
  public Callable<List<Batch>> ready(Batch batch) {
    String name = gpu().isEmpty() ? "cpu" : "cuda:" + gpu().getAsInt();
    int cores = TaskContext.get().cpus();
    Scorer loaded;
    try {
      loaded =
          SharedValues.perExecutor(
              model.digest() + "/" + name, KEEP_IDLE, () -> new Scorer(model.fetch(), name, cores));
    } catch (NoClassDefFoundError e) {
      throw new TensorException(
          "Prediction needs DJL, which the executors lack. Add ai.djl.onnxruntime:onnxruntime-engine for ONNX, or the PyTorch engine, with --packages; in Python, give st.configure the engines.",
          e);
    }
    List<Column> inputs = new ArrayList<>();
    sources.forEach(
        (input, column) -> inputs.add(Faces.table(batch).column(column).renamed(input)));
    Supplier<Batch> run = loaded.ready(Faces.batch(new Table(inputs, Faces.table(batch).scope())));
    return () -> List.of(withKept(batch, run.get()));
  }

  private Batch withKept(Batch batch, Batch outputs) {
    Batch result = batch.select(kept.toArray(String[]::new));
    for (String output : outputs.columnNames()) {
      Tensor values = outputs.tensor(output);
      result = result.with(output, values.size() == batch.rows() ? values.reshape(-1) : values);
    }
    return result;
  }

  private OptionalInt gpu() {
    return device.resolve(Tasks.assignedGpu(), System.getenv("CUDA_VISIBLE_DEVICES"));
  }
}
