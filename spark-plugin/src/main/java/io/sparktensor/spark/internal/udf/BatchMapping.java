package io.sparktensor.spark.internal.udf;

import io.sparktensor.Batch;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.Flattening;
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.column.Scope;
import io.sparktensor.internal.column.Selection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.internal.prep.Tally;
import io.sparktensor.internal.tensor.View;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.compat.PageChecks;
import io.sparktensor.spark.internal.schema.JavaTypes;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.session.Hosts;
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
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Plans a batch UDF as {@code mapPartitions}. */
public final class BatchMapping {
  /** The sample is one batch of at most this many rows, and more only while a type is unknown. */
  private static final int SAMPLE_ROWS = 256;

  private static final int SAMPLE_BATCHES = 16;

  private final Dataset<Row> frame;
  private final BatchReader.Plan plan;

  public BatchMapping(Dataset<Row> frame, int batchSize, long maxBytes) {
    Schemas.columns(frame.schema());
    this.frame = frame;
    this.plan =
        new BatchReader.Plan(frame.schema(), batchSize, maxBytes, Hosts.of(frame.sparkSession()));
  }

  public Dataset<Row> apply(Step step, StructType schema, boolean sampled) {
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
    BatchReader.Plan input = plan;
    MapPartitionsFunction<Row, Row> function =
        rows -> {
          BatchReader reader = new BatchReader(input, rows, step.staging());
          RowWriter writer = new RowWriter(schema, sampled);
          return Flattening.of(
              () ->
                  reader.next(
                      batch -> {
                        List<Row> written = new ArrayList<>();
                        step.apply(batch)
                            .forEach(output -> written.addAll(writer.write(Faces.table(output))));
                        return written;
                      }));
        };
    // An encoder drops the columns' metadata.
    return Schemas.withRawCells(frame)
        .mapPartitions(function, Encoders.row(schema))
        .select(
            Arrays.stream(schema.fields())
                .map(field -> Schemas.ref(field.name()).as(field.name(), field.metadata()))
                .toArray(org.apache.spark.sql.Column[]::new));
  }

  /**
   * Runs the step on one batch, on an executor, and returns the schema of its result; nothing for a
   * stream or when no result shows one.
   *
   * @param rowKind the kind of a row function's result, which has no form to show it
   */
  public Optional<StructType> sample(Step step, @Nullable TensorKind rowKind) {
    if (frame.isStreaming()) {
      return Optional.empty();
    }
    BatchReader.Plan small =
        new BatchReader.Plan(
            plan.schema(), Math.min(plan.batchSize(), SAMPLE_ROWS), plan.maxBytes(), plan.hosts());
    MapPartitionsFunction<Row, String> function =
        rows -> {
          try (BatchReader reader = new BatchReader(small, rows, step.staging())) {
            for (int i = 0; i < SAMPLE_BATCHES; i++) {
              List<String> found =
                  reader.next(batch -> schemaOf(step.apply(batch).get(0), rowKind));
              if (found == null || !found.isEmpty()) {
                return found == null ? Collections.emptyIterator() : found.iterator();
              }
            }
            return Collections.emptyIterator();
          }
        };
    return Schemas.withRawCells(frame)
        .mapPartitions(function, Encoders.STRING())
        .takeAsList(1)
        .stream()
        .findFirst()
        .map(json -> (StructType) DataType.fromJson(json));
  }

  /** Returns the tallies of all rows, from one pass. Those that are given must be empty. */
  public <T extends Tally<T>> List<T> tally(List<T> empty) {
    BatchReader.Plan input = plan;
    List<T> start = new ArrayList<>(empty);
    // Each task has its own copy of what it was sent.
    JavaRDD<List<T>> partitions =
        PageChecks.verified(Schemas.withRawCells(frame))
            .javaRDD()
            .mapPartitions(
                rows -> {
                  try (BatchReader reader = new BatchReader(input, rows, PageableMemory.INSTANCE)) {
                    TensorFunction<Batch, Boolean> add =
                        batch -> {
                          start.forEach(tally -> tally.add(Faces.table(batch)));
                          return true;
                        };
                    while (reader.next(add) != null) {}
                  }
                  return List.of(start).iterator();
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

  /** Returns the first rows on the driver. */
  public static Batch head(Dataset<Row> frame, int rows) {
    List<RowChunk.Reader> readers =
        Arrays.stream(frame.schema().fields()).map(RowChunk.Reader::of).toList();
    Iterator<Row> taken =
        PageChecks.verified(Schemas.withRawCells(frame)).takeAsList(rows).iterator();
    Selection selection =
        new Batcher(
                () -> taken.hasNext() ? new RowChunk(taken.next(), readers) : null,
                rows,
                Long.MAX_VALUE,
                Batcher.Overflow.SPLIT)
            .next();
    List<ColumnType> types = Schemas.columns(frame.schema());
    return Faces.batch(
        new Table(
            selection == null
                ? types.stream().map(type -> Column.of(type, new ObjectChunk(List.of()))).toList()
                : Column.over(types.stream().map(SpecCheck::new).toList(), selection, Scope.HEAP),
            Scope.HEAP));
  }

  private static List<String> schemaOf(Batch output, @Nullable TensorKind rowKind) {
    StructType schema = new StructType();
    for (Column column : Faces.table(output).columns()) {
      StructField field = rowKind == null ? JavaTypes.field(column) : rowField(column, rowKind);
      if (field == null) {
        return List.of();
      }
      // Later batches may replace a column that this one passed through, and put nulls in it.
      schema = schema.add(field.name(), field.dataType(), true, field.metadata());
    }
    return schema.isEmpty() ? List.of() : List.of(schema.json());
  }

  private static @Nullable StructField rowField(Column column, TensorKind kind) {
    for (View row : column.tensors(null)) {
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
