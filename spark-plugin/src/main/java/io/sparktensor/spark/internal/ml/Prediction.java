package io.sparktensor.spark.internal.ml;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.memory.HostMemory;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.PythonFunction;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.internal.table.ClassNames;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.StructFields;
import io.sparktensor.spark.internal.session.SharedValues;
import io.sparktensor.spark.internal.udf.BatchFunction;
import io.sparktensor.spark.internal.udf.BatchMapping;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.Scorer;
import io.sparktensor.udt.internal.TensorFields;
import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalInt;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.SparkFiles;
import org.apache.spark.TaskContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Scores batches. The model is fetched and loaded once for each executor and device.
 *
 * @param sources the column of each of the model's inputs
 */
public record Prediction(
    ShippedModel model, Map<String, String> sources, List<String> kept, Options options)
    implements BatchFunction.Overlapping {
  /**
   * What a task needs of a predictor's options.
   *
   * @param python null unless the model's code is trusted. Its path has names for {@link
   *     SparkFiles#get}
   */
  public record Options(
      DeviceChoice device,
      boolean nullOnError,
      @Nullable String key,
      @Nullable PythonSettings python)
      implements Serializable {}

  private static final Logger LOG = LoggerFactory.getLogger(Prediction.class);
  private static final long MAX_BATCH_BYTES = 256 << 20;
  private static final Duration KEEP_IDLE = Duration.ofMinutes(10);

  public static Dataset<Row> plan(
      Dataset<Row> table,
      SavedModel model,
      Map<String, String> renamed,
      List<String> keep,
      int batchSize,
      Options options,
      boolean arrays,
      @Nullable ResourceProfile resources) {
    if (model.hasCode() && options.python() == null) {
      throw PythonFunction.untrusted(PythonFunction.in(ModelInternals.steps(model.preprocessor())));
    }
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
    String key = Schemas.spelled(Objects.requireNonNullElse(options.key(), RowNames.PATH), columns);
    if (options.key() != null && !columns.contains(key)) {
      throw Checks.noColumn(key, columns);
    }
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
            Stream.of(
                    kept,
                    sources.values(),
                    columns.contains(key) ? List.of(key) : List.<String>of())
                .flatMap(Collection::stream)
                .distinct()
                .map(Schemas::ref)
                .toArray(org.apache.spark.sql.Column[]::new));
    Prediction step =
        new Prediction(
            new ShippedModel(frame.sparkSession().sparkContext(), model),
            sources,
            kept,
            new Options(options.device(), options.nullOnError(), key, options.python()));
    return new BatchMapping(needed, batchSize, MAX_BATCH_BYTES, resources)
        .apply(step, schema, false);
  }

  /**
   * Refuses on the driver what the schema shows to be wrong. A function hides the types after it.
   */
  private static void check(StructType schema, Map<String, String> sources, SavedModel model) {
    StructType raw = new StructType();
    for (Map.Entry<String, String> source : sources.entrySet()) {
      if (model.hasCode() && schema.getFieldIndex(source.getValue()).isEmpty()) {
        throw new TensorException(
            "There is no column \"%s\". A Python function may read any column, so the model takes all that its example had: add it, or save the model with an example that lacks it."
                .formatted(source.getValue()));
      }
      StructField field = Schemas.field(schema, source.getValue());
      AppliedSteps.requireRaw(field, model);
      requireClasses(field, model.classes().get(source.getKey()));
      if (model.hasCode()) {
        requireKind(field, model.inputs().get(raw.size()));
      }
      raw = raw.add(source.getKey(), field.dataType(), true, field.metadata());
    }
    if (ModelInternals.steps(model.preprocessor()).stream()
        .allMatch(PreprocessingStep.Declared.class::isInstance)) {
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

  /** Refuses an input column whose class names are numbered differently than in training. */
  private static void requireClasses(StructField field, @Nullable List<String> trained) {
    if (trained == null || !field.metadata().contains(ClassNames.SPARK_KEY)) {
      return;
    }
    String[] own = field.metadata().getStringArray(ClassNames.SPARK_KEY);
    for (int i = 0; i < Math.min(own.length, trained.size()); i++) {
      if (!own[i].equals(trained.get(i))) {
        throw new TensorException(
            "In column \"%s\", %d stands for \"%s\", and in the model for \"%s\". Number the classes as the model's classes do."
                .formatted(field.name(), i, own[i], trained.get(i)));
      }
    }
  }

  /**
   * Refuses text where the model takes numbers, or the reverse. Otherwise every row would fail
   * alone, and might silently get nulls.
   */
  private static void requireKind(StructField field, Port input) {
    boolean text = input.spec().isEmpty();
    if (text ? field.dataType() instanceof NumericType : field.dataType() instanceof StringType) {
      throw new TensorException(
          "The model takes %s, and the column \"%s\" is %s. Cast it."
              .formatted(input, field.name(), field.dataType().simpleString()));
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
              model.digest() + "/" + name + "/" + options.python(),
              KEEP_IDLE,
              () -> new Scorer(model.fetch(), python(), name, cores));
    } catch (NoClassDefFoundError e) {
      throw new TensorException(
          "Prediction needs DJL, which the executors lack. Add ai.djl.onnxruntime:onnxruntime-engine for ONNX, or the PyTorch engine, with --packages; in Python, give st.configure the engines.",
          e);
    }
    List<Column> inputs = new ArrayList<>();
    sources.forEach(
        (input, column) -> inputs.add(Internals.columns(batch).column(column).renamed(input)));
    BatchColumns raw = new BatchColumns(inputs, Internals.columns(batch).arena());
    int[] good = IntStream.range(0, batch.rows()).toArray();
    while (true) {
      int[] rows = good;
      try {
        Supplier<Batch> run =
            loaded.prepare(Internals.batch(rows.length == raw.rows() ? raw : raw.take(rows)));
        return () -> List.of(withKept(batch, Internals.columns(run.get()), rows));
      } catch (TensorException e) {
        BadRows bad = BadRows.in(e);
        if (bad == null || !options.nullOnError()) {
          throw RowNames.named(e, batch, options.key());
        }
        LOG.warn(
            "{} rows get null outputs. The first: {}",
            bad.rows().size(),
            RowNames.named(e, batch.take(rows), options.key()).getMessage());
        good = Arrays.stream(bad.others(rows.length)).map(i -> rows[i]).toArray();
      }
    }
  }

  private @Nullable PythonSettings python() {
    PythonSettings given = options.python();
    return given == null
        ? null
        : given.withPath(given.path().stream().map(SparkFiles::get).toList());
  }

  /** Joins the kept columns and the outputs. Only the batch's {@code rows} have outputs. */
  private Batch withKept(Batch batch, BatchColumns outputs, int[] rows) {
    BatchColumns result = Internals.columns(batch.select(kept.toArray(String[]::new)));
    for (Column output : outputs.columns()) {
      result = result.with(spread(output, rows, batch.rows()));
    }
    return Internals.batch(result);
  }

  private static Column spread(Column output, int[] rows, int count) {
    if (output.type().isRagged()) {
      List<@Nullable TensorView> own = output.tensors(null);
      List<@Nullable TensorView> all =
          new ArrayList<>(Collections.<@Nullable TensorView>nCopies(count, null));
      IntStream.range(0, rows.length).forEach(i -> all.set(rows[i], own.get(i)));
      return Column.ofTensors(output.name(), output.type().spec(), all);
    }
    TensorView values = output.stack(null);
    boolean plain = Shapes.size(DType.BOOL, Shapes.tail(values.shape())) == 1;
    boolean[] present = null;
    if (rows.length < count) {
      TensorView all =
          TensorView.allocate(values.dtype(), Shapes.prepend(count, Shapes.tail(values.shape())));
      present = new boolean[count];
      for (int i = 0; i < rows.length; i++) {
        present[rows[i]] = true;
        values.at(i).copyTo(all.buffer(), all.at(rows[i]).offset());
      }
      values = all;
    }
    return Column.ofStacked(
        output.name(), plain ? values.reshape(new int[] {count}) : values, present, plain);
  }

  private OptionalInt gpu() {
    return options.device().resolve(Tasks.assignedGpu(), System.getenv("CUDA_VISIBLE_DEVICES"));
  }
}
