package io.sparktensor.spark;

import io.sparktensor.Batch;
import io.sparktensor.Ragged;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.udf.BatchFunction;
import io.sparktensor.spark.internal.udf.BatchMapping;
import io.sparktensor.udt.internal.TensorFields;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Applies Java functions to a DataFrame, a batch at a time. Each option returns a changed copy.
 *
 * <p>Unless the result is declared, a call first runs the function on one small batch on an
 * executor to learn its columns, so a function may see those rows twice.
 */
public final class TensorMapper {
  static {
    RightJar.require();
  }

  private static final int DEFAULT_BATCH_SIZE = 1024;
  private static final long DEFAULT_MAX_BATCH_BYTES = 64L << 20;

  private final Dataset<Row> frame;
  private final int batchSize;
  private final long maxBatchBytes;
  private final @Nullable StructType schema;
  private final @Nullable ResourceProfile resources;

  private TensorMapper(
      Dataset<Row> frame,
      int batchSize,
      long maxBatchBytes,
      @Nullable StructType schema,
      @Nullable ResourceProfile resources) {
    this.resources = resources;
    this.frame = frame;
    this.batchSize = batchSize;
    this.maxBatchBytes = maxBatchBytes;
    this.schema = schema;
  }

  /** Returns a mapper over this data, with the default options. */
  public static TensorMapper of(Dataset<?> data) {
    return new TensorMapper(data.toDF(), DEFAULT_BATCH_SIZE, DEFAULT_MAX_BATCH_BYTES, null, null);
  }

  /** Sets the most rows in a batch; 1,024 by default. A batch never spans partitions. */
  public TensorMapper batchSize(int rows) {
    return new TensorMapper(
        frame, Checks.atLeast("batchSize", rows, 1), maxBatchBytes, schema, resources);
  }

  /**
   * Ends a batch before it passes this size; 64 MiB by default. A larger row is a batch by itself.
   */
  public TensorMapper maxBatchBytes(long bytes) {
    return new TensorMapper(
        frame, batchSize, Checks.atLeast("maxBatchBytes", bytes, 1), schema, resources);
  }

  /**
   * Declares the result's columns, so that no sample run is needed. Empty and streaming input
   * require it. {@link Tensors#field} makes a tensor field.
   */
  public TensorMapper schema(StructType schema) {
    return new TensorMapper(frame, batchSize, maxBatchBytes, schema, resources);
  }

  /** Sets what the tasks of the function's stage need, such as a GPU that no other stage takes. */
  public TensorMapper resources(ResourceProfile profile) {
    return new TensorMapper(frame, batchSize, maxBatchBytes, schema, profile);
  }

  /** Declares the result of a function over a pure tensor dataset. */
  public TensorMapper output(TensorSpec spec) {
    return schema(
        new StructType().add(TensorFields.field(Schemas.pure(frame.schema()).name(), spec)));
  }

  /** Applies a function that may return other columns, and more or fewer rows. */
  public Dataset<Row> mapBatches(TensorFunction<Batch, Batch> function) {
    return run(BatchFunction.ofBatches(function), frame, null);
  }

  /**
   * Applies a function to {@code [rows, …]} tensors of a pure, fixed dataset. A returned {@link
   * Tensor} gives a fixed dataset; a {@link Ragged} or a list of tensors gives a ragged one. Null
   * rows stay where they are, and the function does not see them.
   */
  public Dataset<Row> mapTensors(TensorFunction<Tensor, ?> function) {
    StructField field = Schemas.pure(frame.schema());
    if (TensorFields.kind(field.dataType()) == TensorKind.RAGGED) {
      throw new TensorException(
          "This dataset is ragged, so its rows are never stacked. Use mapRagged or map, or convert it with Tensors.asFixed.");
    }
    return runPure(BatchFunction.ofStacked(column(), function), null);
  }

  /**
   * Like {@link #mapTensors}, but takes a fixed or a ragged dataset, and passes each batch as a
   * {@link Ragged}, null rows included.
   */
  public Dataset<Row> mapRagged(TensorFunction<Ragged, ?> function) {
    return runPure(BatchFunction.ofRagged(column(), function), null);
  }

  /** Applies a function to each row of a pure dataset. The kind stays, unless it is declared. */
  public Dataset<Row> map(TensorFunction<Tensor, Tensor> function) {
    return flatMap(row -> Collections.singletonList(function.apply(row)));
  }

  /** Like {@link #map}, but the function returns any number of rows. A null row stays null. */
  public Dataset<Row> flatMap(TensorFunction<Tensor, List<Tensor>> function) {
    return runPure(
        BatchFunction.ofRows(column(), function),
        TensorFields.kind(Schemas.pure(frame.schema()).dataType()));
  }

  private String column() {
    String input = Schemas.pure(frame.schema()).name();
    if (schema != null && !List.of(schema.fieldNames()).equals(List.of(input))) {
      throw new TensorException(
          "The schema has the columns %s, but this call returns just \"%s\". Declare it with output(spec)."
              .formatted(Arrays.toString(schema.fieldNames()), input));
    }
    return input;
  }

  private Dataset<Row> runPure(BatchFunction step, @Nullable TensorKind rowKind) {
    return run(step, frame.where(Schemas.ref(column()).isNotNull()), rowKind);
  }

  private Dataset<Row> run(
      BatchFunction step, Dataset<Row> sampleFrom, @Nullable TensorKind rowKind) {
    BatchMapping mapping = new BatchMapping(frame, batchSize, maxBatchBytes, resources);
    if (schema != null) {
      return mapping.apply(step, schema, false);
    }
    Optional<StructType> sampled =
        new BatchMapping(sampleFrom, batchSize, maxBatchBytes, resources).sample(step, rowKind);
    if (sampled.isEmpty() && rowKind != null) {
      return output(TensorSpec.of(rowKind)).run(step, sampleFrom, rowKind);
    }
    String cause =
        frame.isStreaming()
            ? "The input is a stream"
            : "The input is empty, or the function's first results show no type for some column";
    return mapping.apply(
        step,
        sampled.orElseThrow(
            () ->
                new TensorException(
                    cause
                        + ", so no sample run can tell the result's columns. Declare them with TensorMapper.of(df).schema(…) or .output(…).")),
        true);
  }
}
