package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.eventually;
import static io.sparktensor.testing.TestSupport.ourThreads;

import com.holdenkarau.spark.testing.JavaDataFrameSuiteBase;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchTensors;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.assertj.core.api.Assertions;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.io.TempDir;

/** A local Spark per test class. Every test is also a leak test. */
abstract class SparkSuite extends JavaDataFrameSuiteBase {
  @TempDir Path scratch;

  @Override
  public SparkConf conf() {
    return new SparkConf()
        .setMaster("local[4]")
        .setAppName("test")
        .set("spark.ui.enabled", "false")
        .set("spark.driver.host", "127.0.0.1")
        .set("spark.sql.shuffle.partitions", "3")
        .set("spark.sql.codegen.cache.maxEntries", "2000")
        .set("spark.sql.ui.explainMode", "simple");
  }

  /** For tests of what is stored, whose many small queries take longer to compile than to run. */
  static SparkConf withoutCodegen(SparkConf conf) {
    return conf.set("spark.sql.codegen.wholeStage", "false")
        .set("spark.sql.codegen.factoryMode", "NO_CODEGEN");
  }

  static SparkConf withDelta(SparkConf conf) {
    return conf.set("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
        .set("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
        .set("spark.databricks.delta.snapshotPartitions", "1");
  }

  @Override
  public boolean enableHiveSupport() {
    return false;
  }

  @BeforeEach
  void start() {
    runBefore();
  }

  @AfterEach
  void nothingLeaks() {
    // The other tasks of a failed job end in their own time.
    eventually(
        () ->
            jsc().statusTracker().getActiveJobIds().length == 0
                && Tensors.nativeMemoryBytes() == 0
                && ourThreads().isEmpty());
  }

  @AfterAll
  static void stop() {
    runAfterClass();
  }

  static String printed(ThrowingCallable program) {
    PrintStream console = System.out;
    ByteArrayOutputStream text = new ByteArrayOutputStream();
    System.setOut(new PrintStream(text, true, StandardCharsets.UTF_8));
    try {
      Assertions.assertThatCode(program).doesNotThrowAnyException();
    } finally {
      System.setOut(console);
    }
    return text.toString(StandardCharsets.UTF_8);
  }

  /** Returns a tensor column and an {@code id} that counts its rows. */
  Dataset<Row> table(String column, TensorKind kind, Tensor... rows) {
    StructType schema =
        new StructType()
            .add("id", DataTypes.LongType)
            .add(Tensors.field(column, TensorSpec.of(kind)));
    List<Row> data =
        IntStream.range(0, rows.length)
            .mapToObj(i -> RowFactory.create((long) i, rows[i]))
            .toList();
    return spark().createDataFrame(data, schema).coalesce(1);
  }

  Dataset<Row> throughParquet(Dataset<Row> frame) {
    String path = scratch.resolve(UUID.randomUUID().toString()).toString();
    frame.write().parquet(path);
    return spark().read().parquet(path);
  }

  /** Returns a column's values, in the order of {@code id} if there is one. */
  static List<Object> column(Dataset<Row> frame, String name) {
    Dataset<Row> ordered = List.of(frame.columns()).contains("id") ? frame.orderBy("id") : frame;
    return ordered.collectAsList().stream().map(row -> row.getAs(name)).toList();
  }

  static String described(Dataset<Row> frame, String column) {
    return Tensors.describe(frame).get(column).toString();
  }

  static String hinted(Dataset<Row> frame, String column) {
    return Tensors.describe(frame.schema()).get(column).toString();
  }

  /** Returns what {@code read} makes of each batch on the driver. */
  static <T> List<T> batches(TorchLoader loader, Function<TorchBatch, T> read) {
    List<T> results = new ArrayList<>();
    try (TorchBatches batches = loader.iterator()) {
      batches.forEach(batch -> results.add(read.apply(batch)));
    }
    return results;
  }

  static List<Tensor> tensors(TorchLoader loader, String column) {
    return batches(loader, batch -> TorchTensors.toTensor(batch.get(column)));
  }
}
