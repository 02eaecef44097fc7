package io.sparktensor.spark;

import io.sparktensor.Batch;
import io.sparktensor.CloseableIterator;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Ragged;
import io.sparktensor.Tensor;
import io.sparktensor.TensorFunction;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.ml.TokenizedRows;
import io.sparktensor.spark.internal.schema.JavaTypes;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.SpecInference;
import io.sparktensor.spark.internal.source.ImageFolder;
import io.sparktensor.spark.internal.source.parquet.WriteOptions;
import io.sparktensor.spark.internal.source.snapshot.SnapshotRule;
import io.sparktensor.spark.internal.sql.convert.Conversions;
import io.sparktensor.spark.internal.sql.convert.PlainForm;
import io.sparktensor.spark.internal.sql.functions.SqlFunctions;
import io.sparktensor.spark.internal.train.DriverTensors;
import io.sparktensor.spark.internal.udf.BatchMapping;
import io.sparktensor.spark.internal.udf.RowWriter;
import io.sparktensor.torch.internal.Telemetry;
import io.sparktensor.udt.internal.TensorFields;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.spark.sql.DataFrameWriter;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * Makes, converts, maps and reads DataFrames with tensor columns.
 *
 * <p>A <em>pure tensor dataset</em> has one column, a tensor; the calls for those need no column
 * name. Each conversion replaces the named column, and gives null for null.
 */
public final class Tensors {
  static {
    RightJar.require();
    TensorFields.register();
  }

  private Tensors() {}

  /**
   * Sets up a running session to which the jar was added late, as in a notebook. SQL functions and
   * bean encoders need this.
   */
  public static void register(SparkSession spark) {
    TensorFields.register();
    Telemetry.optOut();
    SqlFunctions.register(spark);
    try {
      SnapshotRule.register(spark);
    } catch (LinkageError e) {
      LoggerFactory.getLogger(Tensors.class)
          .warn("This Spark lacks classes that format(\"tensor\") needs for snapshots.", e);
    }
  }

  /**
   * Returns the {@code path}, {@code class}, {@code label} and undecoded {@code image} of each
   * image file below a folder. The class is the folder below that one which the file is in, at any
   * depth, and the label its number among the sorted classes. A split such as {@code val} has the
   * numbers of the {@code train} beside it. The label column's metadata has the names.
   */
  public static Dataset<Row> readImages(SparkSession spark, String folder) {
    return spark.read().format(ImageFolder.class.getName()).load(folder);
  }

  /** Reads images whose label is the position of their folder's name in {@code classes}. */
  public static Dataset<Row> readImages(SparkSession spark, String folder, List<String> classes) {
    return spark
        .read()
        .format(ImageFolder.class.getName())
        .options(ImageFolder.option(classes))
        .load(folder);
  }

  /** Returns a pure dataset whose row i is an int64 tensor of {@code shape}, filled with i. */
  public static Dataset<Row> range(SparkSession spark, long rows, int... shape) {
    return Conversions.range(spark, rows, shape);
  }

  /** Returns a pure, fixed dataset with a row for each index of the tensor's first axis. */
  public static Dataset<Row> fromStacked(SparkSession spark, Tensor rows) {
    return from(spark, List.of(Column.ofStacked(Schemas.VALUE, Internals.view(rows), null, false)));
  }

  /** Returns a pure dataset that is fixed if all the shapes agree, and else ragged. */
  public static Dataset<Row> fromTensors(
      SparkSession spark, List<? extends @Nullable Tensor> rows) {
    long shapes =
        rows.stream()
            .filter(Objects::nonNull)
            .map(row -> Arrays.toString(row.shape()))
            .distinct()
            .count();
    return fromTensors(spark, rows, shapes > 1 ? TensorKind.RAGGED : TensorKind.FIXED);
  }

  /** Returns a pure dataset of this kind, with a row for each tensor. */
  public static Dataset<Row> fromTensors(
      SparkSession spark, List<? extends @Nullable Tensor> rows, TensorKind kind) {
    return from(
        spark,
        List.of(Column.ofTensors(Schemas.VALUE, TensorSpec.of(kind), Internals.views(rows))));
  }

  /** Returns a DataFrame with the batch's columns. */
  public static Dataset<Row> fromBatch(SparkSession spark, Batch batch) {
    return from(spark, Internals.columns(batch).columns());
  }

  private static Dataset<Row> from(SparkSession spark, List<Column> columns) {
    StructType schema =
        new StructType(columns.stream().map(JavaTypes::require).toArray(StructField[]::new));
    return spark.createDataFrame(
        new RowWriter(schema, false).write(BatchColumns.onHeap(columns)), schema);
  }

  /** Returns a nullable tensor field, for a schema. */
  public static StructField field(String name, TensorSpec spec) {
    return TensorFields.field(name, spec);
  }

  /**
   * Returns the kind, dtype and shape of each top-level tensor column. It runs a job that reads
   * every cell; for a stream, or a column with nothing but nulls, it returns the hint.
   *
   * @throws io.sparktensor.TensorException if a column mixes dtypes, or a fixed one mixes shapes
   */
  public static Map<String, TensorSpec> describe(Dataset<?> data) {
    return SpecInference.describe(data.toDF());
  }

  /** Returns the kinds and hints alone, with no job. After a union, a hint is that of one side. */
  public static Map<String, TensorSpec> describe(StructType schema) {
    return SpecInference.hints(schema);
  }

  /**
   * Converts a column of arrays (flat or nested), MLlib vectors, numbers or tensors. Elements are
   * cast to the spec's dtype, as by {@link Tensor#cast}. Flat arrays and vectors are arranged in
   * its shape; anything else must have that shape already. A null inside an array is an error.
   */
  public static Dataset<Row> toTensor(Dataset<?> data, String column, TensorSpec spec) {
    return Conversions.toTensor(data.toDF(), column, spec, null);
  }

  /**
   * Like {@link #toTensor(Dataset, String, TensorSpec)}, but replaces each null inside an array by
   * {@code fill}.
   */
  public static Dataset<Row> toTensor(
      Dataset<?> data, String column, TensorSpec spec, Number fill) {
    return Conversions.toTensor(data.toDF(), column, spec, fill);
  }

  /** Converts to a fixed column, with the shape of the first row, which a small job looks up. */
  public static Dataset<Row> asFixed(Dataset<?> data, String column) {
    return Conversions.asFixed(data.toDF(), column);
  }

  /** Converts to a ragged column, in which each row keeps its own shape. */
  public static Dataset<Row> asRagged(Dataset<?> data, String column) {
    return toTensor(data, column, TensorSpec.of(TensorKind.RAGGED));
  }

  /** Applies {@link Tensor#cast} to a tensor column. */
  public static Dataset<Row> cast(Dataset<?> data, String column, DType dtype) {
    return Conversions.cast(data.toDF(), column, dtype);
  }

  /** Converts to flat, row-major arrays, of the narrowest Spark type that holds the dtype. */
  public static Dataset<Row> toArray(Dataset<?> data, String column) {
    return Conversions.toArray(data.toDF(), column, false);
  }

  /** Like {@link #toArray}, but with one level of arrays per axis. Rank 0 gives a plain column. */
  public static Dataset<Row> toNestedArray(Dataset<?> data, String column) {
    return Conversions.toArray(data.toDF(), column, true);
  }

  /** Converts to flat, dense MLlib vectors. An integer that float64 would round is an error. */
  public static Dataset<Row> toVector(Dataset<?> data, String column) {
    return Conversions.toVector(data.toDF(), column);
  }

  /**
   * Turns every tensor column into plain arrays, for a table that others read without this jar. A
   * fixed one becomes nested arrays, and a ragged one a struct of flat {@code data} and a {@code
   * shape}. Its spec goes into the column's metadata.
   */
  public static Dataset<Row> toPlain(Dataset<?> data) {
    return PlainForm.toPlain(data.toDF());
  }

  /** Undoes {@link #toPlain}. A row that its column's spec does not hold exactly is an error. */
  public static Dataset<Row> fromPlain(Dataset<?> data) {
    return fromPlain(data, PlainForm.recorded(data.schema()));
  }

  /**
   * Like {@link #fromPlain(Dataset)}, for a store that drops column metadata. {@code specs} has the
   * spec of each tensor column, by name.
   */
  public static Dataset<Row> fromPlain(Dataset<?> data, Map<String, TensorSpec> specs) {
    return PlainForm.fromPlain(data.toDF(), specs);
  }

  /**
   * Packs the documents of a column of token ids into rows of {@code length} tokens, filled up with
   * zeros. Only a document that is longer than a row is split, and no token is dropped. The result
   * has that column, {@code position_ids} and {@code segment_lengths}.
   */
  public static Dataset<Row> pack(Dataset<?> data, String column, int length) {
    return pack(data, List.of(column), length);
  }

  /**
   * Like {@link #pack(Dataset, String, int)}, but joins the documents end to end, with the token
   * {@code separator} after each. A document that does not fit continues in the next row.
   */
  public static Dataset<Row> pack(Dataset<?> data, String column, int length, long separator) {
    return pack(data, List.of(column), length, PackOptions.defaults().separator(separator));
  }

  /**
   * Packs columns that have one value for each token, and keeps them aligned. One named {@code
   * labels} is -100 in the padding and at each segment's first token. With several columns, a
   * document that is longer than a row is an error.
   */
  public static Dataset<Row> pack(Dataset<?> data, List<String> columns, int length) {
    return pack(data, columns, length, PackOptions.defaults());
  }

  /** Like {@link #pack(Dataset, List, int)}, with an end token or a choice for long documents. */
  public static Dataset<Row> pack(
      Dataset<?> data, List<String> columns, int length, PackOptions options) {
    return options.plan(data.toDF(), columns, length);
  }

  /**
   * Adds {@code input_ids}: the ragged int32 token ids of a column of strings. Nothing is
   * truncated, and a null stays null. The stage {@code TextTokenizer} has more options. It needs
   * {@code ai.djl.huggingface:tokenizers} on the class path.
   *
   * @param tokenizer a name on the Hugging Face Hub, or a local folder; only the driver reads it
   */
  public static Dataset<Row> tokenize(Dataset<?> data, String column, String tokenizer) {
    TokenizedRows rows = TokenizedRows.whole(data.schema(), column, tokenizer);
    return TensorMapper.of(data).schema(rows.schema()).mapBatches(rows.function());
  }

  /**
   * Like {@link #tokenize(Dataset, String, String)}, but cuts each text into rows of at most {@code
   * chunkLength} ids, which share {@code overlap} tokens with the one before. The column then holds
   * the chunk's text. {@code chunk_index} numbers it, and {@code chunk_start} and {@code chunk_end}
   * give its place in code points.
   */
  public static Dataset<Row> tokenize(
      Dataset<?> data, String column, String tokenizer, int chunkLength, int overlap) {
    TokenizedRows rows =
        TokenizedRows.chunks(data.schema(), column, tokenizer, chunkLength, overlap);
    return TensorMapper.of(data).schema(rows.schema()).mapBatches(rows.function());
  }

  /** Calls {@link TensorMapper#mapBatches} on batches of at most {@code batchSize} rows. */
  public static Dataset<Row> mapBatches(
      Dataset<?> data, int batchSize, TensorFunction<Batch, Batch> function) {
    return TensorMapper.of(data).batchSize(batchSize).mapBatches(function);
  }

  /** Calls {@link TensorMapper#mapTensors} on batches of at most {@code batchSize} rows. */
  public static Dataset<Row> mapTensors(
      Dataset<?> pure, int batchSize, TensorFunction<Tensor, ?> function) {
    return TensorMapper.of(pure).batchSize(batchSize).mapTensors(function);
  }

  /** Calls {@link TensorMapper#map}, which applies a function to each row. */
  public static Dataset<Row> map(Dataset<?> pure, TensorFunction<Tensor, Tensor> function) {
    return TensorMapper.of(pure).map(function);
  }

  /** Calls {@link TensorMapper#flatMap}, which turns each row into any number of rows. */
  public static Dataset<Row> flatMap(
      Dataset<?> pure, TensorFunction<Tensor, List<Tensor>> function) {
    return TensorMapper.of(pure).flatMap(function);
  }

  /** Returns the first rows as a batch on the driver, which you may keep. */
  public static Batch head(Dataset<?> data, int rows) {
    return BatchMapping.head(data.toDF(), Checks.atLeast("The number of rows", rows, 1));
  }

  /** Streams the rows of a pure dataset to the driver, in order and in bounded memory. */
  public static CloseableIterator<@Nullable Tensor> rows(Dataset<?> pure) {
    return DriverTensors.rows(pure.toDF());
  }

  /** Streams a pure, fixed dataset as {@code [rows, …]} tensors, which you may keep. */
  public static CloseableIterator<Tensor> batches(Dataset<?> pure, int batchSize) {
    return DriverTensors.batches(pure.toDF(), batchSize, Batch::tensor);
  }

  /** Streams a pure dataset of either kind as ragged batches, which you may keep. */
  public static CloseableIterator<Ragged> raggedBatches(Dataset<?> pure, int batchSize) {
    return DriverTensors.batches(pure.toDF(), batchSize, Batch::ragged);
  }

  /**
   * Returns the native memory that batches hold in this JVM now, for sizing {@code memoryOverhead}.
   */
  public static long nativeMemoryBytes() {
    return BufferPool.totalBytes();
  }

  /**
   * Returns {@code data.write()} with the Parquet options that load fastest: small pages, no
   * dictionary or statistics for tensors, and compression only if their first rows shrink to a
   * third. It runs the query for those rows.
   */
  public static DataFrameWriter<Row> writer(Dataset<?> data) {
    return data.toDF().write().options(WriteOptions.of(data.toDF()));
  }
}
