package io.sparktensor.benchmarks;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.util.LongAccumulator;

/** Load and map over one workload's Parquet files, each beside the code that users write today. */
final class TableJobs {
  private final Workload workload;
  private final Dataset<Row> tensors;
  private final Dataset<Row> arrays;

  /** Writes the workload with Spark's defaults: once as tensors, and once as flat arrays. */
  TableJobs(SparkSession spark, Workload workload, double scale, Path scratch) {
    this.workload = workload;
    String cells = scratch.resolve(workload + "-tensors").toString();
    String flat = scratch.resolve(workload + "-arrays").toString();
    workload.generate(spark, scale).write().parquet(cells);
    this.tensors = spark.read().parquet(cells);
    // Spark has no uint8. Its users keep the bytes in array<tinyint>, and not in wider numbers.
    Dataset<Row> signed =
        workload.dtype() == DType.UINT8
            ? Tensors.mapBatches(
                tensors,
                Workload.BATCH_SIZE,
                batch -> batch.with("x", Tensor.of(batch.tensor("x").toBytes(), batch.rows(), -1)))
            : tensors;
    Tensors.toArray(signed, "x").write().parquet(flat);
    // Its default of 4,096 rows at a time runs the heap out on the large arrays.
    SparkSession careful = spark.newSession();
    careful
        .conf()
        .set(
            "spark.sql.parquet.columnarReaderBatchSize",
            Integer.toString(workload == Workload.IMAGES ? 256 : 4096));
    this.arrays = careful.read().parquet(flat);
  }

  Race load(int passes) {
    return new Race("load " + workload, passes)
        .add("tensor column, Row by Row into a direct buffer", this::loadRowByRow)
        .add("array column, TorchLoader", () -> load(arrays))
        .add("tensor column, TorchLoader", () -> load(tensors));
  }

  Race map(int passes) {
    return new Race("map " + workload, passes)
        .add("array column, SQL transform", this::mapArrays)
        .add("tensor column, mapBatches", this::mapTensors);
  }

  private long load(Dataset<Row> table) {
    TorchLoader loader = TorchLoader.of(table).batchSize(Workload.BATCH_SIZE);
    return sum((workload.isRagged() ? loader.ragged("x") : loader).mapPartitions(workload::drain));
  }

  /** It stops at the filled buffers: it checks no shapes, and makes no offsets or torch arrays. */
  private long loadRowByRow() {
    return sum(
        tensors
            .javaRDD()
            .mapPartitions(
                rows -> {
                  ByteBuffer values = ByteBuffer.allocateDirect(0);
                  ByteBuffer labels = ByteBuffer.allocateDirect(Workload.BATCH_SIZE * Long.BYTES);
                  long bytes = 0;
                  while (rows.hasNext()) {
                    Row row = rows.next();
                    Tensor x = row.getAs(0);
                    if (!labels.hasRemaining()) {
                      labels.clear();
                      values.clear();
                    }
                    if (values.remaining() < x.byteSize()) {
                      values =
                          ByteBuffer.allocateDirect(
                                  values.capacity() + Workload.BATCH_SIZE * x.byteSize())
                              .put(values.flip());
                    }
                    x.copyTo(values);
                    labels.putLong(row.getLong(1));
                    bytes += x.byteSize();
                  }
                  return List.of(bytes).iterator();
                })
            .collect());
  }

  private long mapTensors() {
    LongAccumulator bytes = tensors.sparkSession().sparkContext().longAccumulator();
    doubled(tensors, workload.isRagged(), bytes).write().format("noop").mode("overwrite").save();
    return bytes.value();
  }

  static Dataset<Row> doubled(Dataset<Row> table, boolean ragged, LongAccumulator bytes) {
    return TensorMapper.of(table)
        .batchSize(Workload.BATCH_SIZE)
        .schema(table.schema())
        .mapBatches(
            batch -> {
              Tensor x = ragged ? batch.ragged("x").values() : batch.tensor("x");
              bytes.add(x.byteSize());
              return ragged
                  ? batch.with("x", batch.ragged("x").withValues(x.add(x)))
                  : batch.with("x", x.add(x));
            });
  }

  private long mapArrays() {
    // Wrapping sums, as the tensors' are.
    arrays.sparkSession().conf().set("spark.sql.ansi.enabled", "false");
    long elements =
        arrays
            .select(expr("transform(x, v -> v + v)").as("x"), col("label"))
            .queryExecution()
            .toRdd()
            .toJavaRDD()
            .map(row -> (long) row.getArray(0).numElements())
            .reduce(Long::sum);
    return elements * workload.dtype().bytes();
  }

  private static long sum(List<Long> parts) {
    return parts.stream().mapToLong(Long::longValue).sum();
  }
}
