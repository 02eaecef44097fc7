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
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.memory.HostMemory;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.PythonFunction;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.internal.table.ClassNames;
import io.sparktensor.internal.tensor.Rearrange;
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
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalInt;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.spark.SparkFiles;
import org.apache.spark.TaskContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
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
 * @param key the column that names a failing row, if the table has it
 * @param python null unless the model's code is trusted. Its path has names for {@link
 *     SparkFiles#get}
 * @param skipsNulls whether a null input gives null outputs, as it does for an embedding model
 */
public record Prediction(
    ShippedModel model,
    Map<String, String> sources,
    List<String> kept,
    String key,
    @Nullable PythonSettings python,
    boolean skipsNulls,
    Options options)
    implements BatchFunction.Overlapping {
  /** A predictor's options. They are set only on a fresh copy. */
  public static final class Options implements Cloneable, Serializable {
    public Map<String, String> renamed = Map.of();
    public @Nullable List<String> keep;
    public int batchSize = 256;
    public DeviceChoice device = DeviceChoice.AUTO;
    public boolean arrays;
    public boolean nullOnError;
    public @Nullable String key;
    public @Nullable ResourceProfile resources;

    @Override
    public Options clone() {
      try {
        return (Options) super.clone();
      } catch (CloneNotSupportedException e) {
        throw new AssertionError(e);
      }
    }
  }

  private static final Logger LOG = LoggerFactory.getLogger(Prediction.class);
  private static final long MAX_BATCH_BYTES = 256 << 20;
  private static final Duration KEEP_IDLE = Duration.ofMinutes(10);

  public static Dataset<Row> plan(Dataset<Row> table, SavedModel model, Options options) {
    PythonSettings python = ModelInternals.python(model);
    if (model.hasCode() && python == null) {
      throw PythonFunction.untrusted(PythonFunction.in(ModelInternals.steps(model.preprocessor())));
    }
    Map<String, String> sources = new LinkedHashMap<>();
    for (Port input : model.inputs()) {
      sources.put(input.name(), options.renamed.getOrDefault(input.name(), input.name()));
    }
    Dataset<Row> frame = StructFields.added(table, sources.values());
    List<String> columns = List.of(frame.columns());
    List<String> keep = Objects.requireNonNullElse(options.keep, List.of(table.columns()));
    List<String> kept = keep.stream().map(name -> Schemas.spelled(name, columns)).toList();
    sources.replaceAll((input, column) -> Schemas.spelled(column, columns));
    check(frame.schema(), sources, model);
    String key = Schemas.spelled(Objects.requireNonNullElse(options.key, RowNames.PATH), columns);
    if (options.key != null && !columns.contains(key)) {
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
      schema = schema.add(field(output, options.arrays));
    }
    Set<String> read = new LinkedHashSet<>(kept);
    read.addAll(sources.values());
    if (columns.contains(key)) {
      read.add(key);
    }

    ShippedModel shipped = new ShippedModel(frame.sparkSession().sparkContext(), model);
    boolean skipsNulls = ModelInternals.isEmbedding(model);
    return new BatchMapping(
            Schemas.select(frame, read), options.batchSize, MAX_BATCH_BYTES, options.resources)
        .apply(
            new Prediction(shipped, sources, kept, key, python, skipsNulls, options),
            schema,
            false);
  }

  /**
   * Refuses on the driver what the schema shows to be wrong. A function hides the types after it.
   */
  private static void check(StructType schema, Map<String, String> sources, SavedModel model) {
    StructType raw = new StructType();
    for (Map.Entry<String, String> source : sources.entrySet()) {
      if (model.hasCode() && schema.getFieldIndex(source.getValue()).isEmpty()) {
        throw new TensorException(
            "There is no column \"%s\". The model or one of its Python functions may read it: add it, or save the model with an example that lacks it."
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
    List<PreprocessingStep> steps = ModelInternals.steps(model.preprocessor());
    if (Pad.before(steps).stream().allMatch(PreprocessingStep.Declared.class::isInstance)) {
      StructType prepared = StepSchemas.transformSchema(raw, model.preprocessor());
      for (Port feature : model.features()) {
        if (Pad.endOf(steps).of(feature.name()) != null) {
          continue;
        }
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
    TensorSpec spec = output.spec().orElse(null);
    if (spec == null) {
      return DataTypes.createStructField(output.name(), DataTypes.StringType, true);
    }
    DType dtype = spec.dtype().orElseThrow();
    if (output.shape().stream().allMatch(length -> length == 1)) {
      return DataTypes.createStructField(output.name(), Schemas.sparkType(dtype), true);
    }
    return arrays
        ? DataTypes.createStructField(
            output.name(), Schemas.nestedArrays(dtype, output.shape().size(), true), true)
        : TensorFields.field(output.name(), spec);
  }

  @Override
  public HostMemory staging() {
    return gpu().isEmpty() ? PageableMemory.INSTANCE : Placement.pinned(gpu().getAsInt());
  }

  @Override
  public boolean usesGpu() {
    return gpu().isPresent();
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
              model.digest() + "/" + name + "/" + python,
              KEEP_IDLE,
              () -> new Scorer(model.fetch(), localPython(), name, cores));
    } catch (NoClassDefFoundError e) {
      throw new TensorException(
          "Prediction needs DJL, which the executors lack. Add ai.djl.onnxruntime:onnxruntime-engine for ONNX, or the PyTorch engine, with --packages; in Python, give st.configure the engines.",
          e);
    }
    List<Column> inputs = new ArrayList<>();
    sources.forEach(
        (input, column) -> inputs.add(Internals.columns(batch).column(column).renamed(input)));
    BatchColumns raw = new BatchColumns(inputs, Internals.columns(batch).arena());
    int[] good =
        IntStream.range(0, batch.rows())
            .filter(row -> !skipsNulls || inputs.get(0).listed(row) != null)
            .toArray();
    while (true) {
      int[] rows = good;
      try {
        Supplier<Batch> run =
            loaded.prepare(Internals.batch(rows.length == raw.rows() ? raw : raw.take(rows)));
        return () -> List.of(withKept(batch, Internals.columns(run.get()), rows));
      } catch (TensorException e) {
        BadRows bad = BadRows.in(e);
        if (bad == null || !options.nullOnError) {
          throw RowNames.named(e, rows.length == raw.rows() ? batch : batch.take(rows), key);
        }
        LOG.warn(
            "{} rows get null outputs. The first: {}",
            bad.rows().size(),
            RowNames.named(e, batch.take(rows), key).getMessage());
        good = Arrays.stream(bad.others(rows.length)).map(i -> rows[i]).toArray();
      }
    }
  }

  private @Nullable PythonSettings localPython() {
    return python == null
        ? null
        : python.withPath(python.path().stream().map(SparkFiles::get).toList());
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
    boolean stacks = !output.type().isRagged() && output.type().form() != ColumnType.Form.OTHER;
    Column column = stacks ? stacked(output) : output;
    if (rows.length == count) {
      return column;
    }
    List<@Nullable Object> own = column.values();
    List<@Nullable Object> all =
        new ArrayList<>(Collections.<@Nullable Object>nCopies(count, null));
    IntStream.range(0, rows.length).forEach(i -> all.set(rows[i], own.get(i)));
    return Column.of(column.type(), new ObjectChunk(all));
  }

  /** Returns a fixed output as one tensor, or as plain numbers if a row has one value. */
  private static Column stacked(Column output) {
    TensorView values = output.stack(null);
    boolean plain = Shapes.size(DType.BOOL, Shapes.tail(values.shape())) == 1;
    return Column.ofStacked(output.name(), plain ? Rearrange.flatten(values) : values, null, plain);
  }

  private OptionalInt gpu() {
    return options.device.resolve(Tasks.assignedGpu(), System.getenv("CUDA_VISIBLE_DEVICES"));
  }
}
