package io.sparktensor.spark.internal.udf;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.preprocess.ColumnStatistics;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.compat.PageChecks;
import io.sparktensor.spark.internal.schema.JavaTypes;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.session.Settings;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.spark.internal.source.scan.QueryRows;
import io.sparktensor.udt.internal.TensorFields;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Plans a {@link BatchFunction} over a DataFrame: on columns where that is possible, and else on
 * {@code Row}s, which needs only Spark's public API.
 */
public final class BatchMapping {
  /** The sample is one batch of at most this many rows, and more only while a type is unknown. */
  private static final int SAMPLE_ROWS = 256;

  private static final int SAMPLE_BATCHES = 16;

  private final Dataset<Row> frame;
  private final BatchOptions batching;

  public BatchMapping(
      Dataset<Row> frame, int batchSize, long maxBytes, @Nullable ResourceProfile resources) {
    Schemas.columns(frame.schema());
    PageChecks.enable(frame.sparkSession());
    this.frame = frame;
    this.batching =
        new BatchOptions(
            frame.schema(),
            batchSize,
            maxBytes,
            TaskEnvironments.of(frame.sparkSession()),
            resources);
  }

  public Dataset<Row> apply(BatchFunction step, StructType schema, boolean sampled) {
    Schemas.columns(schema);
    boolean ignoresCase =
        !Boolean.parseBoolean(frame.sparkSession().conf().get("spark.sql.caseSensitive"));
    if (ignoresCase
        && Arrays.stream(schema.fieldNames())
                .map(name -> name.toLowerCase(Locale.ROOT))
                .distinct()
                .count()
            < schema.size()) {
      throw new TensorException(
          "The result has the columns %s, and Spark cannot tell names apart by case. To replace a column, spell its name as the input does."
              .formatted(Arrays.toString(schema.fieldNames())));
    }
    Dataset<Row> columnar =
        ColumnarSupport.attempt(
            frame,
            () -> BatchesPlan.of(frame, new FunctionOperator(step, batching, schema, sampled)));
    return columnar != null ? columnar : onRows(step, schema, sampled);
  }

  private Dataset<Row> onRows(BatchFunction step, StructType schema, boolean sampled) {
    if (batching.resources() != null) {
      throw new TensorException(
          "Only a step on columns takes resources, and %s is false or this Spark has other internals. Leave them out."
              .formatted(Settings.COLUMNAR_UDFS));
    }
    BatchOptions input = batching;
    MapPartitionsFunction<Row, Row> function =
        rows -> {
          BatchReader reader = new BatchReader(input, RowChunk.of(rows, input.schema()), step);
          RowWriter writer = new RowWriter(schema, sampled);
          return PullIterator.flatten(
              () ->
                  reader.next(
                      (given, outputs) ->
                          outputs.stream()
                              .flatMap(output -> writer.write(Internals.columns(output)).stream())
                              .toList()));
        };
    // An encoder drops the columns' metadata.
    return Schemas.aliased(
        Schemas.withRawCells(frame).mapPartitions(function, Encoders.row(schema)), schema);
  }

  /**
   * Runs the function on one batch, on an executor, and returns the schema of its result; nothing
   * for a stream or when no result shows one.
   *
   * @param rowKind the kind of a row function's result, which has no form to show it
   */
  public Optional<StructType> sample(BatchFunction step, @Nullable TensorKind rowKind) {
    if (frame.isStreaming()) {
      return Optional.empty();
    }
    BatchOptions small = batching.limitedTo(SAMPLE_ROWS);
    JavaRDD<String> schemas =
        partitions(small)
            .flatMap(
                chunks -> {
                  try (BatchReader reader = new BatchReader(small, chunks, step)) {
                    List<String> found = List.of();
                    for (int i = 0; i < SAMPLE_BATCHES && found != null && found.isEmpty(); i++) {
                      found = reader.next((given, outputs) -> schemaOf(outputs.get(0), rowKind));
                    }
                    return found == null ? Collections.emptyIterator() : found.iterator();
                  }
                });
    if (small.resources() != null) {
      schemas.withResources(small.resources());
    }
    return Jobs.cancellable(schemas.context(), () -> schemas.take(1)).stream()
        .findFirst()
        .map(json -> (StructType) DataType.fromJson(json));
  }

  /** Adds all rows to statistics that start empty, in one pass, and returns them. */
  public <T extends ColumnStatistics<T>> List<T> tally(List<T> empty) {
    BatchOptions input = batching;
    List<T> start = new ArrayList<>(empty);
    // Each task has its own copy of what it was sent.
    JavaRDD<List<T>> partitions =
        partitions(input)
            .map(
                chunks -> {
                  BatchFunction add =
                      batch -> {
                        start.forEach(tally -> tally.add(Internals.columns(batch)));
                        return List.of();
                      };
                  BatchReader reader = new BatchReader(input, chunks, add);
                  while (reader.next((given, none) -> none) != null) {}
                  return start;
                });
    return partitions.getNumPartitions() == 0
        ? empty
        : Jobs.cancellable(
            partitions.context(),
            () ->
                partitions.treeReduce(
                    (left, right) -> {
                      IntStream.range(0, left.size()).forEach(i -> left.get(i).merge(right.get(i)));
                      return left;
                    }));
  }

  /** Returns the rows of each partition, for a job that starts now. */
  private JavaRDD<PullIterator<? extends Chunk>> partitions(BatchOptions input) {
    JavaRDD<PullIterator<? extends Chunk>> blocks =
        ColumnarSupport.attempt(
            frame,
            () ->
                BatchesExec.blocks(QueryRows.of(frame), input, 0, () -> new StatsCounter(null))
                    .map(each -> each));
    return blocks != null
        ? blocks
        : PageChecks.verified(Schemas.withRawCells(frame))
            .javaRDD()
            .mapPartitions(
                rows ->
                    List.<PullIterator<? extends Chunk>>of(RowChunk.of(rows, input.schema()))
                        .iterator());
  }

  /** Returns the first rows on the driver. */
  public static Batch head(Dataset<Row> frame, int rows) {
    Iterator<Row> taken =
        PageChecks.verified(Schemas.withRawCells(frame)).takeAsList(rows).iterator();
    PullIterator<Chunk> chunks = RowChunk.of(taken, frame.schema());
    RowSelection selection = new RowSelection(0, rows);
    for (Chunk row = chunks.next(); row != null; row = chunks.next()) {
      selection.add(row, 0, 0);
    }
    List<SpecCheck> checks = Schemas.columns(frame.schema()).stream().map(SpecCheck::new).toList();
    return Internals.batch(BatchColumns.onHeap(Column.over(checks, selection, BatchArena.HEAP)));
  }

  private static List<String> schemaOf(Batch output, @Nullable TensorKind rowKind) {
    List<StructField> fields = new ArrayList<>();
    for (Column column : Internals.columns(output).columns()) {
      StructField field = rowKind == null ? JavaTypes.field(column) : rowField(column, rowKind);
      if (field == null) {
        return List.of();
      }
      // Later batches may replace a column that this one passed through, and put nulls in it.
      fields.add(new StructField(field.name(), field.dataType(), true, field.metadata()));
    }
    return fields.isEmpty() ? List.of() : List.of(DataTypes.createStructType(fields).json());
  }

  private static @Nullable StructField rowField(Column column, TensorKind kind) {
    for (TensorView row : column.tensors(null)) {
      if (row != null) {
        return TensorFields.field(
            column.name(),
            kind == TensorKind.FIXED
                ? TensorSpec.fixed(row.dtype(), row.shape())
                : TensorSpec.ragged(row.dtype()));
      }
    }
    return null;
  }
}
