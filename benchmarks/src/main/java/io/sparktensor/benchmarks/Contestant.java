package io.sparktensor.benchmarks;

import static java.util.Objects.requireNonNull;

import io.sparktensor.Images;
import io.sparktensor.Tensor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.Phaser;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.util.LongAccumulator;

/** Our Java side of {@code bin/benchmark peers}: one pass of a job for each line of its input. */
public final class Contestant {
  private static final int CROP = 224;

  /** The workers are threads of this JVM. */
  private static final Phaser START = new Phaser(Runtime.getRuntime().availableProcessors());

  private final SparkSession spark;
  private final String workload;
  private final Path folder;
  private final double scale;

  private Contestant(SparkSession spark, String workload, Path folder, double scale) {
    this.spark = spark;
    this.workload = workload;
    this.folder = folder;
    this.scale = scale;
  }

  /** Takes a workload, its folder and its scale. */
  public static void main(String[] args) throws IOException {
    System.setProperty("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension");
    System.setProperty(
        "spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog");
    System.setProperty("spark.databricks.delta.snapshotPartitions", "1");
    try (SparkSession spark = Benchmarks.spark();
        BufferedReader lines =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
      Contestant contestant =
          new Contestant(spark, args[0], Path.of(args[1]), Double.parseDouble(args[2]));
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        long start = System.nanoTime();
        Delivered result =
            contestant.run(line.substring(0, line.indexOf(' ')), line.endsWith("check"));
        long nanos = result.nanos() > 0 ? result.nanos() : System.nanoTime() - start;
        System.out.printf(
            Locale.ROOT, "RESULT [%f, %d, %d]%n", nanos / 1e9, result.bytes(), result.checksum());
      }
    }
  }

  private Delivered run(String job, boolean check) throws IOException {
    return switch (job) {
      case "write" -> write();
      case "load" -> direct(TorchLoader.of(spark.read().parquet(path("ours"))), check);
      case "tenfold" -> direct(TorchLoader.of(spark.read().parquet(path("tenfold"))), check);
      case "foreign" ->
          direct(TorchLoader.of(spark.read().format("tensor").load(path("ray"))), check);
      case "delta" ->
          direct(TorchLoader.of(spark.read().format("delta").load(path("delta"))), check);
      case "filter" ->
          direct(
              TorchLoader.of(spark.read().parquet(path("ours")).where("label % 10 != 0")), check);
      case "map" -> map(check);
      case "later" -> later(check);
      case "jpeg" ->
          direct(
              TorchLoader.of(spark.read().parquet(path("ray")))
                  .transform(
                      (row, random) -> {
                        Tensor image = Images.decode(requireNonNull(row.value("x", byte[].class)));
                        return Map.of(
                            "x",
                            check
                                ? Images.crop(image, CROP, CROP)
                                : Images.randomCrop(image, CROP, CROP, random));
                      }),
              check);
      default -> throw new IllegalArgumentException(job);
    };
  }

  private Delivered write() throws IOException {
    Dataset<Row> rows = Workload.valueOf(workload.toUpperCase(Locale.ROOT)).generate(spark, scale);
    Tensors.writer(rows).parquet(path("ours"));
    Tensors.writer(rows).format("delta").save(path("delta"));
    Path tenfold = Files.createDirectory(folder.resolve("tenfold"));
    for (String file : spark.read().parquet(path("ours")).inputFiles()) {
      Path original = Path.of(URI.create(file));
      for (int copy = 0; copy < 10; copy++) {
        Files.createLink(tenfold.resolve(copy + "-" + original.getFileName()), original);
      }
    }
    return Delivered.NOTHING;
  }

  private Delivered direct(TorchLoader options, boolean check) {
    TorchLoader loader = options.batchSize(Workload.BATCH_SIZE);
    Delivered result = load(loader, check);
    if (loader.stats().stage("scan").rows() != loader.stats().stage("collate").rows()) {
      throw new IllegalStateException("Not every row was scanned directly: " + loader.stats());
    }
    return result;
  }

  private Delivered load(TorchLoader loader, boolean check) {
    boolean ragged = isRagged();
    return Delivered.sum(loader.mapPartitions(batches -> Delivered.by(batches, ragged, check)));
  }

  private Delivered map(boolean check) {
    LongAccumulator bytes = spark.sparkContext().longAccumulator();
    Dataset<Row> doubled =
        TableJobs.doubled(spark.read().format("tensor").load(path("ours")), isRagged(), bytes);
    if (check) {
      return load(TorchLoader.of(doubled), true);
    }
    doubled.write().format("noop").mode("overwrite").save();
    return new Delivered(bytes.value(), 0, 0);
  }

  /** Times the second epoch, from when the first worker starts it until the last has ended it. */
  private Delivered later(boolean check) {
    boolean ragged = isRagged();
    int workers = spark.sparkContext().defaultParallelism();
    return Delivered.sum(
        TorchLoader.of(spark.read().parquet(path("ours")))
            .batchSize(Workload.BATCH_SIZE)
            .shuffle(1)
            .workers(workers)
            .mapWorkers(
                worker -> {
                  Delivered unused = Delivered.by(worker.epoch(0), ragged, false);
                  START.arriveAndAwaitAdvance();
                  long start = System.nanoTime();
                  Delivered epoch = Delivered.by(worker.epoch(1), ragged, check);
                  return new Delivered(epoch.bytes(), epoch.checksum(), System.nanoTime() - start);
                }));
  }

  private boolean isRagged() {
    return workload.equals(Workload.BAGS.toString());
  }

  private String path(String name) {
    return folder.resolve(name).toString();
  }
}
