package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.eventually;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.TorchWorker;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchTensors;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Options as users really give them, and jobs that are stopped or meet damage. */
class LoaderOptionsTest extends SparkSuite {
  private static final Semaphore STARTED = new Semaphore(0);

  @Test
  void aFillReplacesTheNullsOfStrings() {
    Dataset<Row> cities = spark().sql("SELECT * FROM VALUES ('Oslo', 1), (null, 2) AS t(city, n)");
    assertThat(
            batches(
                TorchLoader.of(cities).fill("city", "?"),
                batch ->
                    batch.values("city", String.class)
                        + Arrays.toString(batch.mask("city").toBooleanArray())))
        .containsExactly("[Oslo, ?][true, false]");
    assertRefused(() -> TorchLoader.of(cities).fill("n", "?").iterator(), "\"n\"", "Give a number");
  }

  @Test
  void optionsAndSchemasNameColumnsInAnyCaseAsQueriesDo() {
    Dataset<Row> frame = spark().range(2).selectExpr("id AS Id", "tensor(array(id, 7)) AS Pair");
    TorchLoader loader = TorchLoader.of(frame).dtype("ID", DType.INT8).fill("id", 0).key("iD");
    assertThat(tensors(loader, "Id").get(0).dtype()).isEqualTo(DType.INT8);
    assertThat(Tensors.toArray(frame, "PAIR").first().getList(1)).containsExactly(0L, 7L);
    for (String format : List.of("arrow", "parquet", "safetensors")) {
      String path = scratch.resolve(format).toString();
      frame.coalesce(1).write().format("tensor").option("format", format).save(path);
      StructType schema =
          new StructType()
              .add("ID", DataTypes.LongType)
              .add(Tensors.field("pair", TensorSpec.of(TensorKind.FIXED)));
      assertThat(spark().read().format("tensor").schema(schema).load(path).collectAsList())
          .containsExactly(RowFactory.create(0L, longs(0, 7)), RowFactory.create(1L, longs(1, 7)));
      assertThat(spark().read().format("tensor").option("columns", "id").load(path).columns())
          .containsExactly("Id");
    }
    spark().conf().set("spark.sql.caseSensitive", true);
    try {
      assertRefused(loader::iterator, "There is no column");
    } finally {
      spark().conf().unset("spark.sql.caseSensitive");
    }
  }

  @Test
  void shuffledPartitionsGiveEveryRowInAnOrderOfTheEpoch() {
    TorchLoader loader =
        TorchLoader.of(spark().range(0, 8, 1, 8)).batchSize(8).seed(1).shufflePartitions();
    List<Tensor> epochs = new ArrayList<>();
    for (int epoch : new int[] {0, 1, 0}) {
      try (TorchBatches batches = loader.epoch(epoch)) {
        batches.forEach(batch -> epochs.add(TorchTensors.toTensor(batch.get())));
      }
    }
    assertThat(epochs.get(0)).isEqualTo(epochs.get(2)).isNotEqualTo(epochs.get(1));
    assertThat(epochs.get(1).toLongArray()).containsExactlyInAnyOrder(0, 1, 2, 3, 4, 5, 6, 7);
    assertRefused(loader::open, "shufflePartitions", "shuffle(seed)");
    assertRefused(() -> loader.mapPartitions(batches -> 0), "shufflePartitions");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void interruptingTheDriverCancelsTheJob(int workers) throws InterruptedException {
    TorchLoader loader = TorchLoader.of(spark().range(0, 4, 1, 1));
    FutureTask<Object> call =
        new FutureTask<>(
            () ->
                workers == 0
                    ? loader.mapPartitions(batches -> untilKilled())
                    : loader.workers(workers).mapWorkers(worker -> untilKilled()));
    Thread driver = new Thread(call);
    driver.start();
    STARTED.acquire(Math.max(1, workers));
    driver.interrupt();
    assertThatThrownBy(call::get).hasRootCauseInstanceOf(InterruptedException.class);
    eventually(() -> jsc().statusTracker().getActiveJobIds().length == 0);
  }

  private static int untilKilled() {
    STARTED.release();
    while (!TaskContext.get().isInterrupted()) {
      LockSupport.parkNanos(10_000_000);
    }
    return 0;
  }

  @Test
  @Tag("line")
  void aFlippedBitInAPlainColumnIsRefusedByEveryReadThatWeStart() throws IOException {
    Path folder = scratch.resolve("table");
    Tensors.writer(spark().sql("SELECT 'needle' AS word, tensor(array(1)) AS x"))
        .option("compression", "none")
        .parquet(folder.toString());
    Path file = scratch.resolve("copy.parquet");
    try (DirectoryStream<Path> parts = Files.newDirectoryStream(folder, "*.parquet")) {
      String bytes = Files.readString(parts.iterator().next(), StandardCharsets.ISO_8859_1);
      Files.writeString(file, bytes.replaceFirst("needle", "oeedle"), StandardCharsets.ISO_8859_1);
    }
    Dataset<Row> table = spark().read().parquet(file.toString());
    String checks = "parquet.page.verify-checksum.enabled";
    spark().conf().unset(checks);
    assertThat(table.collectAsList().get(0).getString(0)).isEqualTo("oeedle");
    Dataset<Row> words = table.select("word");
    ThrowingCallable onRows =
        () -> {
          spark().conf().set("spark.tensor.columnarUdfs", false);
          try {
            TensorMapper.of(words).schema(words.schema()).mapBatches(batch -> batch).collect();
          } finally {
            spark().conf().unset("spark.tensor.columnarUdfs");
          }
        };
    for (ThrowingCallable read :
        List.<ThrowingCallable>of(
            () -> spark().read().format("tensor").load(file.toString()).collect(),
            () -> Tensors.head(table, 1),
            onRows,
            () -> batches(TorchLoader.of(table.selectExpr("length(word)")), TorchBatch::rows),
            () -> TorchLoader.of(table.distinct()).mapWorkers(TorchWorker::rows))) {
      spark().conf().unset(checks);
      assertThatThrownBy(read).hasStackTraceContaining("checksum");
    }
  }
}
