package io.sparktensor.benchmarks;

import io.sparktensor.spark.TorchLoader;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongSupplier;
import org.apache.spark.sql.SparkSession;

/** A fully shuffled epoch from a worker's spool, beside a plain copy of as many bytes. */
final class LaterEpochs {
  private static final long WARM_UP_MILLIS = 15_000;

  private LaterEpochs() {}

  static void run(
      SparkSession spark, Workload workload, double scale, int passes, PrintStream out) {
    int threads = Runtime.getRuntime().availableProcessors();
    TorchLoader loader =
        TorchLoader.of(workload.generate(spark, scale))
            .batchSize(Workload.BATCH_SIZE)
            .shuffle(1)
            .threads(threads);
    out.print(
        loader
            .mapWorkers(
                worker -> {
                  AtomicInteger epoch = new AtomicInteger();
                  LongSupplier shuffled =
                      () -> workload.drain(worker.epoch(epoch.getAndIncrement()));
                  long bytes = shuffled.getAsLong();
                  ByteArrayOutputStream table = new ByteArrayOutputStream();
                  try (PlainCopy copy =
                      new PlainCopy(
                          bytes,
                          (int) Math.min(bytes, bytes / worker.rows() * Workload.BATCH_SIZE),
                          threads)) {
                    new Race("later epoch " + workload, passes)
                        .add("plain memory copy, " + threads + " threads", copy::pass)
                        .add("shuffled spool, TorchLoader", shuffled)
                        .warmUp(Duration.ofMillis((long) (WARM_UP_MILLIS * Math.min(1, scale))))
                        .run(new PrintStream(table, true, StandardCharsets.UTF_8));
                  }
                  return table.toString(StandardCharsets.UTF_8);
                })
            .get(0));
  }

  /** Each thread copies its own share, in order, a batch at a time into one buffer of its own. */
  private static final class PlainCopy implements AutoCloseable {
    private final ExecutorService pool;
    private final List<Callable<Long>> shares = new ArrayList<>();

    PlainCopy(long bytes, int batchBytes, int threads) {
      pool = Executors.newFixedThreadPool(threads);
      for (int thread = 0; thread < threads; thread++) {
        ByteBuffer source =
            ByteBuffer.allocateDirect(
                Math.toIntExact(bytes * (thread + 1) / threads - bytes * thread / threads));
        ByteBuffer target = ByteBuffer.allocateDirect(batchBytes);
        shares.add(
            () -> {
              for (long at = 0; at < source.capacity(); at += batchBytes) {
                target.put(0, source, (int) at, (int) Math.min(batchBytes, source.capacity() - at));
              }
              return (long) source.capacity();
            });
      }
    }

    long pass() {
      try {
        long copied = 0;
        for (Future<Long> share : pool.invokeAll(shares)) {
          copied += share.get();
        }
        return copied;
      } catch (InterruptedException | ExecutionException e) {
        throw new IllegalStateException(e);
      }
    }

    @Override
    public void close() {
      pool.shutdown();
    }
  }
}
