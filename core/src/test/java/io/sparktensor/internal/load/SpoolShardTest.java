package io.sparktensor.internal.load;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.TensorException;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.load.FakeCluster.Step;
import io.sparktensor.internal.load.LoadOptions.Shuffle;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.internal.order.UnevenSteps;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.zip.CRC32C;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class SpoolShardTest {
  /** A random job: skewed partitions, most of them empty, and random options. */
  private static final class Job {
    final Random random;
    final int workers;
    final List<Long> keys;
    final List<List<Long>> partitions;
    final LoadOptions options = new LoadOptions();

    Job(long seed) {
      random = new Random(SeededHash.of(0, seed));
      workers = random.nextInt(1, 7);
      keys =
          LongStream.range(0, random.nextInt(workers, random.nextBoolean() ? 30 : 600))
              .boxed()
              .toList();
      partitions = split(keys);
      options.batchSize = random.nextInt(2, 20);
      options.seed = random.nextLong();
      options.shuffle = List.of(Shuffle.values()).get(random.nextInt(3));
      options.bufferBytes = random.nextInt(1, 20_000);
      options.key = random.nextBoolean() ? "key" : null;
      if (random.nextInt(3) == 0) {
        options.budget =
            new ElementBudget(
                "x", random.nextInt(48, 200), random.nextBoolean() ? List.of() : List.of(4, 11));
      }
    }

    List<List<Long>> split(List<Long> rows) {
      int[] cuts =
          IntStream.concat(
                  IntStream.of(0, rows.size()),
                  random
                      .doubles(random.nextInt(30))
                      .mapToInt(at -> (int) (Math.pow(at, 6) * rows.size())))
              .sorted()
              .toArray();
      return IntStream.range(1, cuts.length)
          .mapToObj(i -> rows.subList(cuts[i - 1], cuts[i]))
          .toList();
    }

    /** Buckets can make more batches on one worker than another has rows. */
    boolean canShrink() {
      return options.budget == null || keys.size() / workers > 50;
    }

    FakeCluster start() throws IOException {
      return new FakeCluster(partitions, workers, options, random);
    }
  }

  private static List<Long> keys(List<List<Step>> workers) {
    return workers.stream().flatMap(List::stream).flatMap(step -> step.keys().stream()).toList();
  }

  @Property(seed = "6", tries = 400)
  void everyRowIsSeenOnceInEqualSteps(@ForAll long seed, @ForAll boolean fill) throws IOException {
    Job job = new Job(seed);
    job.options.uneven = fill || !job.canShrink() ? UnevenSteps.FILL : UnevenSteps.SHRINK;
    try (FakeCluster cluster = job.start()) {
      assertThat(cluster.shards)
          .allSatisfy(
              shard -> assertThat(shard.rows() - job.keys.size() / job.workers).isBetween(0L, 1L));
      for (int epoch = 0; epoch < 2; epoch++) {
        List<List<Step>> workers = cluster.epoch(epoch);
        assertThat(keys(workers).stream().sorted().toList()).isEqualTo(job.keys);
        for (List<Step> steps : workers) {
          assertThat(steps)
              .hasSize((int) cluster.shards.get(0).steps())
              .allSatisfy(step -> checkSize(step, job.options));
          if (job.options.budget == null) {
            assertThat(steps)
                .filteredOn(step -> step.rows() < job.options.batchSize)
                .hasSizeLessThanOrEqualTo(job.options.uneven == UnevenSteps.FILL ? 0 : 2);
          }
        }
      }
    }
  }

  private static void checkSize(Step step, LoadOptions options) {
    assertThat(step.rows()).isBetween(1, options.batchSize);
    if (options.uneven == UnevenSteps.SHRINK) {
      assertThat(step.keys()).as("no filler").hasSize(step.rows());
    }
    if (options.budget != null) {
      assertThat(step.rows() * step.keys().stream().mapToInt(FakeCluster::lengthOf).max().orElse(0))
          .isLessThanOrEqualTo(options.budget.elements());
    }
  }

  @Property(seed = "7", tries = 200)
  void droppingKeepsStepsEqualAndCountsWhatItDropped(
      @ForAll long seed, @ForAll boolean dropLast, @ForAll boolean exchange) throws IOException {
    Job job = new Job(seed);
    job.options.dropLast = dropLast;
    job.options.uneven = dropLast ? UnevenSteps.SHRINK : UnevenSteps.DROP;
    job.options.exchange = exchange;
    FakeCluster started;
    try {
      started = job.start();
    } catch (TensorException refusal) {
      assertThat(refusal).hasMessageContaining("would drop every row");
      assertThat(dropLast || !exchange).isTrue();
      return;
    }
    try (FakeCluster cluster = started) {
      StatsCounter meter = new StatsCounter(null);
      List<List<Step>> workers = cluster.epoch(3, meter);
      assertThat(keys(workers))
          .doesNotHaveDuplicates()
          .hasSize(job.keys.size() - (int) meter.toStats().droppedRows());
      assertThat(workers).allSatisfy(steps -> assertThat(steps).hasSameSizeAs(workers.get(0)));
      if (dropLast && job.options.budget == null) {
        assertThat(workers.stream().flatMap(List::stream))
            .allMatch(step -> step.rows() == job.options.batchSize);
      }
    }
  }

  @Property(seed = "8", tries = 200)
  void withoutTheExchangeSkewIsEvenedOutOrRefused(@ForAll long seed) throws IOException {
    Job job = new Job(seed);
    job.options.exchange = false;
    job.options.budget = null;
    long[] rows = new long[job.workers];
    IntStream.range(0, job.partitions.size())
        .forEach(i -> rows[i % job.workers] += job.partitions.get(i).size());
    long steps =
        (Arrays.stream(rows).max().orElseThrow() + job.options.batchSize - 1)
            / job.options.batchSize;
    if (Arrays.stream(rows).min().orElseThrow() < steps) {
      assertThatThrownBy(job::start)
          .hasMessageContainingAll(steps + " steps", Arrays.toString(rows), "the exchange");
      return;
    }
    try (FakeCluster cluster = job.start()) {
      List<List<Step>> workers = cluster.epoch(0);
      assertThat(keys(workers).stream().sorted().toList()).isEqualTo(job.keys);
      assertThat(workers)
          .allSatisfy(
              each ->
                  assertThat(each)
                      .hasSize((int) steps)
                      .allSatisfy(step -> checkSize(step, job.options)));
    }
  }

  @Property(seed = "9", tries = 200)
  void aNewJobResumesWithExactlyTheBatchesThatWereLeft(
      @ForAll long seed, @ForAll UnevenSteps evening) throws IOException {
    Job job = new Job(seed);
    job.options.uneven =
        evening == UnevenSteps.SHRINK && !job.canShrink() ? UnevenSteps.FILL : evening;
    List<List<Step>> first;
    List<List<Step>> second;
    try (FakeCluster cluster = job.start()) {
      first = cluster.epoch(1);
      second = cluster.epoch(2);
    }
    int taken = 1 + job.random.nextInt(first.get(0).size());
    job.options.resume =
        ResumeState.parse(
            first.get(job.random.nextInt(job.workers)).get(taken - 1).state().toString());

    // In another fetch order and, given a key, from other splits in another order.
    List<Long> reordered = new ArrayList<>(job.keys);
    Collections.shuffle(reordered, job.random);
    try (FakeCluster cluster =
        new FakeCluster(
            job.options.key == null ? job.partitions : job.split(reordered),
            job.workers,
            job.options,
            job.random)) {
      assertThat(keys(cluster.epoch(0))).isEmpty();
      assertThat(cluster.epoch(1))
          .isEqualTo(first.stream().map(steps -> steps.subList(taken, steps.size())).toList());
      assertThat(cluster.epoch(2)).isEqualTo(second);
    }
  }

  @Property(seed = "10", tries = 200)
  void aStreamIsSeenOnceAndResumes(@ForAll long seed) {
    Job job = new Job(seed);
    job.options.shuffle =
        job.options.shuffle == Shuffle.FULL ? Shuffle.BUFFER : job.options.shuffle;
    List<Step> all = stream(job.keys, job.options);
    assertThat(keys(List.of(all)).stream().sorted().toList()).isEqualTo(job.keys);
    int taken = 1 + job.random.nextInt(all.size());
    job.options.resume = all.get(taken - 1).state();
    assertThat(stream(job.keys, job.options)).isEqualTo(all.subList(taken, all.size()));
    assertThatThrownBy(() -> stream(job.keys.stream().map(key -> key + 23).toList(), job.options))
        .hasMessageContaining("other data");
    assertThatThrownBy(() -> stream(List.of(), job.options)).hasMessageContaining("other data");
  }

  @Property(seed = "11", tries = 50)
  void aStreamOfVersion1HasOneChecksumOverItsRecords(@ForAll long seed) {
    Job job = new Job(seed);
    job.options.shuffle = Shuffle.BUFFER;
    ResumeState start = stream(job.keys, job.options).get(0).state();
    job.options.resume = new ResumeState(1, 1, 0, 0, "", start.options());
    CRC32C checksum = new CRC32C();
    int rows = 0;
    for (Step step : stream(job.keys, job.options)) {
      step.keys()
          .forEach(
              key ->
                  checksum.update(
                      TensorView.wrap(new byte[8 + FakeCluster.lengthOf(key)]).putLong(0, key)));
      rows += step.rows();
      assertThat(step.state().data())
          .isEqualTo("first %d rows, %x", rows, SeededHash.of(0, checksum.getValue()));
    }
    assertThat(rows).isEqualTo(job.keys.size());
  }

  /** Over the slack, so that the rows that wait are moved to new blocks many times. */
  @Test
  void rowsKeepTheirValuesWhileTheyWaitInALargeBuffer() {
    LoadOptions options = new LoadOptions();
    options.shuffle = Shuffle.BUFFER;
    options.bufferBytes = 2 << 20;
    options.budget = new ElementBudget("x", 64, List.of());
    List<Long> keys = LongStream.range(0, 100_000).boxed().toList();
    assertThat(keys(List.of(stream(keys, options))).stream().sorted().toList()).isEqualTo(keys);
  }

  private static List<Step> stream(List<Long> keys, LoadOptions options) {
    BlockSchema schema = new BlockSchema(FakeCluster.CODEC, options.metadataColumns(true));
    TaskEnvironment host = TaskEnvironment.alone("test", 1 << 30);
    try (TaskResources workspace = new TaskResources(host, 1, PageableMemory.INSTANCE)) {
      return FakeCluster.drain(
          Epoch.ofStream(
              1,
              options,
              FakeCluster.blocks(keys, 0, schema, options),
              schema,
              0,
              workspace.pool(),
              new StatsCounter(null)));
    }
  }
}
