package io.sparktensor.benchmarks;

import io.sparktensor.spark.TorchLoader;
import java.io.IOException;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/**
 * Peak memory of one worker with a 1 GB heap, for a shard of 1 GB and one of 10 GB, each in a JVM
 * of its own. It counts Linux's anonymous resident memory: heap and native, but not the page cache.
 */
public final class ShardMemory {
  private static final String HEAP = "-Xmx1g";
  private static final long SAMPLE_MILLIS = 20;

  private ShardMemory() {}

  static void run(Workload workload, double scale, PrintStream out)
      throws IOException, InterruptedException {
    long small = peakInNewJvm(workload, 1e9 * scale);
    long large = peakInNewJvm(workload, 1e10 * scale);
    out.printf(
        Locale.ROOT,
        "%nPeak memory for %s with %s: %,d MB for a shard of %.2f GB, %,d MB for %.2f GB; ratio %.2f%n",
        workload,
        HEAP,
        small / 1_000_000,
        scale,
        large / 1_000_000,
        10 * scale,
        (double) large / small);
  }

  private static long peakInNewJvm(Workload workload, double bytes)
      throws IOException, InterruptedException {
    List<String> command =
        new ArrayList<>(
            List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString()));
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(
        List.of(
            HEAP,
            "-cp",
            System.getProperty("java.class.path"),
            ShardMemory.class.getName(),
            workload.name(),
            Double.toString(bytes)));
    Process process =
        new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    if (process.waitFor() != 0) {
      throw new IllegalStateException("The worker's JVM failed: " + output);
    }
    return Long.parseLong(output.strip());
  }

  /** Takes a workload and a size in bytes; exchanges, spools and reads two shuffled epochs. */
  public static void main(String[] args) throws InterruptedException {
    Workload workload = Workload.valueOf(args[0]);
    double wanted = Double.parseDouble(args[1]);
    Dataset<Row> rows = workload.generate(Benchmarks.spark(), wanted / workload.approximateBytes());
    CompletableFuture<List<Long>> job =
        CompletableFuture.supplyAsync(
            () ->
                TorchLoader.of(rows)
                    .batchSize(Workload.BATCH_SIZE)
                    .shuffle(1)
                    .mapWorkers(
                        worker ->
                            workload.drain(worker.epoch(0)) + workload.drain(worker.epoch(1))),
            work -> new Thread(work).start());
    long peak = 0;
    while (!job.isDone()) {
      peak = Math.max(peak, anonymousBytes());
      Thread.sleep(SAMPLE_MILLIS);
    }
    long delivered = job.join().get(0);
    if (delivered < 1.9 * wanted) {
      throw new IllegalStateException("Two epochs gave only " + delivered + " bytes.");
    }
    System.out.println(peak);
    System.exit(0);
  }

  private static long anonymousBytes() {
    try (Stream<String> status = Files.lines(Path.of("/proc/self/status"))) {
      return 1024
          * Long.parseLong(
              status
                  .filter(line -> line.startsWith("RssAnon"))
                  .findFirst()
                  .orElseThrow()
                  .replaceAll("\\D", ""));
    } catch (IOException e) {
      throw new UncheckedIOException("This benchmark needs Linux's /proc.", e);
    }
  }
}
