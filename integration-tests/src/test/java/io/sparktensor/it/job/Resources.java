package io.sparktensor.it.job;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatches;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.io.FileUtils;
import org.apache.spark.SparkEnv;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;

/** What executors with a heap of 512 MB hold, and refuse to. */
final class Resources {
  private Resources() {}

  static void refuseWhatIsTooLarge(Job job) {
    Set<Long> executors = Set.copyOf(job.everywhere(rank -> ProcessHandle.current().pid()));
    Dataset<Row> one = job.table().where("id = 1");
    assertRefused(() -> Tensors.range(job.spark, 1, 50_000, 50_000).collect(), "2 GiB");
    assertRefused(
        () ->
            one.selectExpr(
                    "tensor_resize_image(tensor_reshape(coalesce(x, NULL), array(1, 2)), 50000, 50000)")
                .collect(),
        "2 GiB");
    assertRefused(
        () -> one.selectExpr("tensor_reshape(x, concat(array(2), array_repeat(1, 32)))").collect(),
        "32");
    assertRefused(
        () ->
            Tensors.mapBatches(
                one, 1, batch -> batch.with("x", Tensor.zeros(DType.INT64, 1, 1 << 30))),
        "2 GiB");
    Dataset<Row> megabytes = Tensors.range(job.spark, 100_000, 1 << 17);
    assertRefused(
        () ->
            TorchLoader.of(megabytes)
                .batchSize(4096)
                .maxBatchBytes(32 << 20)
                .mapPartitions(TorchBatches::hasNext),
        "maxBatchBytes");
    job.spark.conf().set("spark.tensor.maxTaskMemory", "32m");
    try {
      assertRefused(
          () -> TorchLoader.of(megabytes).batchSize(512).mapPartitions(TorchBatches::hasNext),
          "maxTaskMemory");
    } finally {
      job.spark.conf().unset("spark.tensor.maxTaskMemory");
    }
    assertThat(job.everywhere(rank -> ProcessHandle.current().pid())).hasSameElementsAs(executors);
  }

  private static void assertRefused(ThrowingCallable call, String words) {
    assertThatThrownBy(call).hasMessageContaining(words).hasStackTraceContaining("TensorException");
  }

  static void cancel(Job job) throws Exception {
    Set<String> before = new HashSet<>();
    job.everywhere(rank -> held()).forEach(before::addAll);
    CountDownLatch running = new CountDownLatch(4);
    TorchLoader loader =
        TorchLoader.of(Tensors.range(job.spark, 400, 1 << 14))
            .shuffle(1)
            .batchSize(10)
            .workers(4)
            .onReport(report -> running.countDown());
    CompletableFuture<Void> training =
        CompletableFuture.runAsync(
            () ->
                loader.foreachWorker(
                    worker -> {
                      worker.epoch(0).next();
                      assertThat(held())
                          .anyMatch(each -> each.contains("temp_local"))
                          .anyMatch(each -> each.startsWith("spark-tensor"));
                      worker.report(Map.of());
                      for (int epoch = 1; ; epoch++) {
                        worker.epoch(epoch).forEach(batch -> {});
                      }
                    }),
            body -> new Thread(body).start());
    assertThat(running.await(2, TimeUnit.MINUTES)).isTrue();
    job.spark.sparkContext().cancelAllJobs();
    assertThatThrownBy(training::join).hasMessageContaining("cancel");
    // Shuffle files are deleted a moment later.
    Set<String> left = new HashSet<>(Set.of("not looked at"));
    for (int tries = 0; tries < 10 && !left.isEmpty(); tries++) {
      left.clear();
      job.everywhere(rank -> held()).forEach(left::addAll);
      left.removeIf(each -> each.contains("shuffle_") && before.contains(each));
    }
    assertThat(left).isEmpty();
  }

  /** Returns our threads and native memory, and the spools and shuffles on this executor's disk. */
  private static List<String> held() {
    List<String> held = new ArrayList<>();
    Thread.getAllStackTraces().keySet().stream()
        .map(Thread::getName)
        .filter(name -> name.startsWith("spark-tensor"))
        .forEach(held::add);
    if (Tensors.nativeMemoryBytes() != 0) {
      held.add(Tensors.nativeMemoryBytes() + " native bytes");
    }
    for (File local : SparkEnv.get().blockManager().diskBlockManager().localDirs()) {
      FileUtils.listFiles(local, null, true).forEach(file -> held.add(file.getName()));
    }
    return held;
  }

  static void soak(Job job) {
    List<long[]> growth =
        TorchLoader.of(Tensors.range(job.spark, 64, 1 << 14))
            .shuffle(1)
            .batchSize(16)
            .transform((row, random) -> Map.of("noise", random.nextLong()))
            .mapWorkers(
                worker -> {
                  long[] early = {};
                  for (int epoch = 0; epoch < 200; epoch++) {
                    worker.epoch(epoch).forEach(batch -> batch.get("value").sum());
                    early = epoch == 20 ? measure() : early;
                  }
                  long[] late = measure();
                  for (int i = 0; i < late.length; i++) {
                    late[i] -= early[i];
                  }
                  return late;
                });
    // A thread, a file or a 2 MB batch that leaked in each epoch would be far past these.
    assertThat(growth.get(0)[0]).as("threads").isLessThan(20);
    assertThat(growth.get(0)[1]).as("open files").isLessThan(20);
    assertThat(growth.get(0)[2]).as("heap").isLessThan(8 << 20);
    assertThat(growth.get(0)[3]).as("our native memory").isLessThan(16 << 20);
    assertThat(growth.get(0)[4]).as("all memory").isLessThan(100 << 20);
  }

  private static long[] measure() throws IOException {
    System.gc();
    Matcher resident =
        Pattern.compile("RssAnon:\\s*(\\d+)")
            .matcher(Files.readString(Path.of("/proc/self/status")));
    assertThat(resident.find()).isTrue();
    return new long[] {
      Thread.getAllStackTraces().size(),
      new File("/proc/self/fd").list().length,
      Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory(),
      Tensors.nativeMemoryBytes(),
      Long.parseLong(resident.group(1)) << 10
    };
  }
}
