package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.eventually;
import static org.apache.spark.sql.functions.lit;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.spark.TorchLoader;
import java.io.IOException;
import java.io.Serializable;
import java.net.URI;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSInputStream;
import org.apache.hadoop.fs.Path;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Workers that share a scan, against those that get the same rows through Spark's shuffle. */
@Tag("line")
class SharedScanTest extends SparkSuite {
  private static final int ROWS = 1001;

  /** A state has a hash of every value of the rows. */
  private record Pass(List<List<Long>> ids, String state) implements Serializable {}

  @AfterEach
  void noSpoolIsLeft() {
    eventually(() -> WorkersTest.spoolFiles().isEmpty());
  }

  private static TorchLoader loader(Dataset<Row> table) {
    return TorchLoader.of(table).workers(3).batchSize(50).collate(batch -> batch.select("id"));
  }

  private static List<Pass> passes(TorchLoader loader, boolean shares) {
    return loader.mapWorkers(
        worker -> {
          assertThat(TaskContext.get().taskMetrics().inputMetrics().recordsRead() > 0)
              .as("whether the task of worker %d has read files", worker.rank())
              .isEqualTo(shares && worker.rank() == 0);
          return new Pass(WorkersTest.read(worker.epoch(1)), worker.state().toString());
        });
  }

  private List<Pass> throughTheShuffle(TorchLoader loader) {
    spark().conf().set("spark.tensor.directScan", false);
    try {
      return passes(loader, false);
    } finally {
      spark().conf().unset("spark.tensor.directScan");
    }
  }

  @Test
  void theBatchesAndStatesAreThoseOfTheShuffle() {
    Dataset<Row> table =
        throughParquet(
            spark()
                .range(0, ROWS, 1, 7)
                .selectExpr(
                    "id",
                    "if(id % 13 = 0, NULL, repeat('é', id % 9)) AS word",
                    "array_repeat(id, int(id % 5)) AS longs",
                    "tensor(array(id, 1, 2, 3), array(2, 2), 'int16') AS x",
                    "CASE WHEN id < 200 THEN NULL WHEN id < 700 OR id % 2 = 0 THEN tensor_as_ragged(tensor(array_repeat(id, int(id % 6)))) ELSE tensor_as_ragged(tensor(array(id, 1), array(2, 1))) END AS r"));
    TorchLoader plain = loader(table);
    for (TorchLoader loader :
        List.of(plain, plain.shuffle(3), plain.shuffleBuffer(3, 9000).elementBudget("longs", 64))) {
      assertThat(passes(loader, true)).isEqualTo(throughTheShuffle(loader));
    }
    for (TorchLoader other : List.of(plain.key("id"), loader(table.where("id > 5")))) {
      assertThat(passes(other, false)).hasSize(3);
    }
  }

  @Test
  void filesThatAreLeftToSparksReaderKeepTheirRows() {
    String path = scratch.resolve("grown").toString();
    spark().range(0, 300, 1, 1).write().parquet(path);
    spark().range(300, ROWS, 1, 2).withColumn("more", lit(1)).write().mode("append").parquet(path);
    TorchLoader loader = loader(spark().read().option("mergeSchema", true).parquet(path));
    List<Pass> shared = passes(loader, true);
    assertThat(loader.stats().stage("scan").rows()).isEqualTo(ROWS - 300);
    assertThat(shared).isEqualTo(throughTheShuffle(loader));
  }

  /** A store whose reads of the middle of a file fail so many times. */
  public static final class Flaky extends NamedFileSystem {
    static final AtomicInteger FAILURES = new AtomicInteger();
    private static final long MIDDLE = 2 << 20;

    @Override
    public URI getUri() {
      return URI.create("flaky:///");
    }

    @Override
    public FSDataInputStream open(Path path, int bufferSize) throws IOException {
      FSDataInputStream file = super.open(path, bufferSize);
      return new FSDataInputStream(
          new FSInputStream() {
            @Override
            public int read(byte[] into, int at, int length) throws IOException {
              if (getPos() <= MIDDLE
                  && MIDDLE < getPos() + length
                  && FAILURES.getAndUpdate(left -> Math.max(0, left - 1)) > 0) {
                throw new IOException("The connection was reset.");
              }
              return file.read(into, at, length);
            }

            @Override
            public int read() throws IOException {
              return file.read();
            }

            @Override
            public void seek(long position) throws IOException {
              file.seek(position);
            }

            @Override
            public long getPos() throws IOException {
              return file.getPos();
            }

            @Override
            public boolean seekToNewSource(long position) {
              return false;
            }

            @Override
            public void close() throws IOException {
              file.close();
            }
          });
    }
  }

  @Test
  void aReadThatFailsHalfwayIsRepeatedAsOftenAsATask() {
    String path = scratch.resolve("large").toString();
    spark()
        .range(0, ROWS, 1, 1)
        .selectExpr("id", "tensor(array_repeat(id, 400)) AS x")
        .write()
        .option("compression", "none")
        .option("parquet.enable.dictionary", false)
        .option("parquet.block.size", 1 << 19)
        .parquet(path);
    // In one partition, blocks have been dealt by the time of the failure.
    spark().conf().set("spark.sql.files.minPartitionNum", 1);
    TorchLoader loader =
        loader(
            spark().read().option("fs.flaky.impl", Flaky.class.getName()).parquet("flaky:" + path));
    List<Pass> steady = passes(loader, true);
    Flaky.FAILURES.set(3);
    assertThat(passes(loader, true)).isEqualTo(steady);
    assertThat(Flaky.FAILURES).hasValue(0);
    Flaky.FAILURES.set(4);
    assertRefused(() -> passes(loader, true), "The connection was reset");
    spark().conf().unset("spark.sql.files.minPartitionNum");
  }
}
