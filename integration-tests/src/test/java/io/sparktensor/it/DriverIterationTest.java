package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.eventually;
import static io.sparktensor.testing.TestSupport.longs;
import static io.sparktensor.testing.TestSupport.ourThreads;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.CloseableIterator;
import io.sparktensor.DType;
import io.sparktensor.Ragged;
import io.sparktensor.Tensor;
import io.sparktensor.TensorFunction;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatches;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.LongStream;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class DriverIterationTest extends SparkSuite {
  private static final AtomicLong PRODUCED = new AtomicLong();

  @Override
  public SparkConf conf() {
    return super.conf().setMaster("local[1,2]");
  }

  /** Rows of 80 KB in one partition; {@code row} sees each number and gives the value to store. */
  private Dataset<Row> rows(long count, TensorFunction<Long, Long> row) {
    return TensorMapper.of(Tensors.range(spark(), count))
        .batchSize(1)
        .output(TensorSpec.fixed(DType.INT64, 10_000))
        .map(t -> Tensor.full(DType.INT64, row.apply(t.getLong()), 10_000));
  }

  private static List<Long> firstElements(Iterable<Tensor> rows) {
    List<Long> seen = new ArrayList<>();
    rows.forEach(row -> seen.add(row.getLong(0)));
    return seen;
  }

  @Test
  @Tag("line")
  void aShuffleBufferTakesTheFilesInANewOrderInEachEpoch() {
    Dataset<Row> files = throughParquet(spark().range(0, 8, 1, 8).toDF());
    assertThat(files.rdd().getNumPartitions()).isOne();
    TorchLoader loader = TorchLoader.of(files).shuffleBuffer(1, 1);
    List<Long> first = WorkersTest.read(loader.epoch(0)).get(0);
    assertThat(WorkersTest.read(loader.epoch(0)).get(0)).hasSize(8).isEqualTo(first);
    assertThat(WorkersTest.read(loader.epoch(1)).get(0))
        .isNotEqualTo(first)
        .containsExactlyInAnyOrderElementsOf(first);
  }

  @Test
  void pureDatasetsYieldTensorsThatMayBeKept() {
    List<Tensor> data = Arrays.asList(longs(1), null, longs(2, 3));
    Dataset<Row> ragged = Tensors.fromTensors(spark(), data);
    assertThat((Iterable<Tensor>) Tensors.rows(ragged)).containsExactlyElementsOf(data);
    assertThat((Iterable<Ragged>) Tensors.raggedBatches(ragged, 2))
        .containsExactly(Ragged.of(data.subList(0, 2)), Ragged.of(data.subList(2, 3)));
    assertThat((Iterable<Tensor>) Tensors.batches(Tensors.range(spark(), 3), 2))
        .containsExactly(longs(0, 1), longs(2));
    assertRefused(() -> Tensors.rows(spark().range(1).toDF()), "\"id\"", "not a tensor");
  }

  @Test
  void aHugePartitionIsReadOnlyAsFarAsTheBufferReaches() {
    PRODUCED.set(0);
    try (CloseableIterator<Tensor> batches =
        Tensors.batches(rows(1L << 40, id -> PRODUCED.getAndIncrement()), 10)) {
      for (int read = 10; read <= 3000; read += 10) {
        assertThat(batches.next().getLong(9, 0)).isEqualTo(read - 1);
        assertThat((PRODUCED.get() - read) * 80_000).isLessThan(40 << 20);
      }
    }
  }

  @Test
  void aRetriedTaskNeitherLosesNorRepeatsRows() {
    Dataset<Row> flaky =
        rows(100, id -> id == 70 && TaskContext.get().attemptNumber() == 0 ? id / (id - 70) : id);
    assertThat(firstElements(Tensors.rows(flaky)))
        .isEqualTo(LongStream.range(0, 100).boxed().toList());

    Dataset<Row> changing =
        rows(100, id -> TaskContext.get().attemptNumber() == 0 ? id / (id - 70) : id);
    assertRefused(() -> firstElements(Tensors.rows(changing)), "other rows or another order");
  }

  @Test
  void aSecondLoopOverOnePassIsRefused() {
    try (TorchBatches batches = TorchLoader.of(Tensors.range(spark(), 3)).iterator()) {
      batches.forEach(batch -> {});
      assertRefused(() -> batches.forEach(batch -> {}), "used up");
    }
  }

  @Test
  void aJobInsideTheLoopGetsTheOnlySlot() {
    try (CloseableIterator<Tensor> rows = Tensors.rows(rows(1000, id -> id))) {
      assertThat(rows.next().getLong(0)).isZero();
      assertThat(spark().range(5).javaRDD().count()).isEqualTo(5);
      assertThat(firstElements(rows)).isEqualTo(LongStream.range(1, 1000).boxed().toList());
    }
  }

  @Test
  void anAbandonedIteratorIsStopped() {
    List<TorchBatches> batches =
        new ArrayList<>(List.of(TorchLoader.of(Tensors.range(spark(), 1L << 40, 100)).iterator()));
    batches.get(0).next().close();
    assertThat(ourThreads()).isNotEmpty();
    batches.clear();
    eventually(
        () -> {
          System.gc();
          return ourThreads().isEmpty();
        });
  }
}
