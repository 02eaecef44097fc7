package io.sparktensor.spark.internal.python;

import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.internal.compat.Plans;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.spark.internal.source.parquet.WriteOptions;
import io.sparktensor.spark.internal.source.snapshot.SnapshotJob;
import io.sparktensor.spark.internal.train.DataFrameLoaderSpec;
import io.sparktensor.spark.internal.udf.BatchOptions;
import io.sparktensor.spark.internal.udf.BatchesPlan;
import io.sparktensor.spark.internal.udf.ColumnarSupport;
import io.sparktensor.spark.internal.udf.Operator;
import io.sparktensor.spark.internal.udf.SequencePacker;
import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** What the Python driver calls through Py4J. Loading it needs no DJL. */
public final class Bridge {
  public void register(SparkSession spark) {
    Tensors.register(spark);
  }

  /** Returns the jar's path. */
  public String location() throws URISyntaxException {
    return Path.of(Bridge.class.getProtectionDomain().getCodeSource().getLocation().toURI())
        .toString();
  }

  /** A token is a number as text, or empty for none. */
  public SequencePacker packer(
      Dataset<Row> frame,
      List<String> columns,
      int length,
      String separator,
      String endToken,
      String tooLong) {
    return SequencePacker.of(
        frame.schema(),
        columns,
        length,
        separator.isEmpty() ? null : Long.valueOf(separator),
        endToken.isEmpty() ? null : Long.valueOf(endToken),
        tooLong);
  }

  /** Writes a snapshot with no data source, to which Spark 3.5 gives no intervals. */
  public void snapshot(
      Dataset<Row> frame, String path, String mode, String shuffleSeed, long blockBytes) {
    SnapshotJob.run(
        frame,
        path,
        frame.sparkSession().sessionState().newHadoopConf(),
        SaveMode.valueOf(mode),
        shuffleSeed.isEmpty() ? null : Long.valueOf(shuffleSeed),
        blockBytes);
  }

  public Dataset<Row> toPlain(Dataset<Row> frame) {
    return Tensors.toPlain(frame);
  }

  /** {@code specs} is a schema with a tensor field for each column to restore, or empty. */
  public Dataset<Row> fromPlain(Dataset<Row> frame, String specs) {
    return specs.isEmpty()
        ? Tensors.fromPlain(frame)
        : Tensors.fromPlain(frame, Tensors.describe(schema(specs)));
  }

  /**
   * Serves a DataFrame on the driver, and returns the socket's path.
   *
   * @param spool whether to spool it even if one pass in its order would not need that
   */
  public String serve(Dataset<Row> frame, String options, boolean spool) throws IOException {
    DataFrameLoaderSpec spec = PythonOptions.plan(ControlServer.MAIN, frame, options);
    PythonLoader data =
        new PythonLoader(spec, spool || spec.options().needsSpool() ? spec.driverShard() : null);
    return new ControlServer(Map.of(ControlServer.MAIN, data), report -> {}, List::of).path();
  }

  /** Returns a {@link ModelBridge}, as an Object so that Py4J's reflection needs no MLlib. */
  public Object models() {
    return new ModelBridge();
  }

  /** Returns the RDD over which Python maps a function, to pass it to {@link #mapped}. */
  public JavaRDD<Object> sockets(SparkSession spark) {
    return new PythonWorker.Sockets(spark.sparkContext()).toJavaRDD();
  }

  /** Plans a Python function on blocks. Returns null if this session cannot run plans on blocks. */
  public @Nullable Dataset<Row> mapped(
      Dataset<Row> frame,
      JavaRDD<?> function,
      String result,
      String kept,
      int batchSize,
      long maxBytes) {
    Schemas.columns(frame.schema());
    // An RDD takes its parents to executors only once it has been asked for them.
    function.rdd().dependencies();
    BatchOptions batching =
        new BatchOptions(
            frame.schema(),
            batchSize,
            maxBytes,
            TaskEnvironments.of(frame.sparkSession()),
            function.getResourceProfile());
    Operator operator =
        new PythonOperator(
            function.rdd(), batching, schema(result), Set.of(schema(kept).fieldNames()));
    return ColumnarSupport.attempt(frame, () -> BatchesPlan.of(frame, operator));
  }

  /**
   * Restores the names and tensor types of rows that came from Python. Returns null if this session
   * cannot run plans on blocks.
   */
  public @Nullable Dataset<Row> retyped(Dataset<Row> cells, String schema) {
    return ColumnarSupport.attempt(cells, () -> Plans.retyped(cells, schema(schema)));
  }

  /**
   * Returns tensors as binary cells, and names the columns c0, c1 and so on. Doing that from Python
   * would take a Py4J call for each column.
   */
  public Dataset<Row> cells(Dataset<Row> frame) {
    Dataset<Row> numbered =
        frame.toDF(
            IntStream.range(0, frame.columns().length)
                .mapToObj(i -> "c" + i)
                .toArray(String[]::new));
    return Schemas.withRawCells(numbered);
  }

  /** Returns a schema with a field for each tensor column, whose hint is from all its cells. */
  public String describe(Dataset<Row> frame) {
    return new StructType(
            Tensors.describe(frame).entrySet().stream()
                .map(column -> Tensors.field(column.getKey(), column.getValue()))
                .toArray(StructField[]::new))
        .json();
  }

  private static StructType schema(String json) {
    return (StructType) DataType.fromJson(json);
  }

  public void checkCell(long bytes) {
    HeapGuard.checkCarries("A cell", bytes);
  }

  public PythonJob job(SparkSession spark, int workers) {
    return new PythonJob(spark, workers);
  }

  public Map<String, String> writeOptions(Dataset<Row> frame) {
    return WriteOptions.of(frame);
  }
}
