package io.sparktensor.benchmarks;

import io.sparktensor.ImageSteps;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Locale;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.util.LongAccumulator;

/** Our Java side of {@code bin/benchmark peers}: one pass of a job for each line of its input. */
public final class Contestant {
  private static final int CROP = 224;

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
        String[] words = line.split(" ", -1);
        Delivered result =
            contestant.run(words[0], Integer.parseInt(words[1]), words[2].equals("check"));
        long nanos = result.nanos() > 0 ? result.nanos() : System.nanoTime() - start;
        System.out.printf(
            Locale.ROOT, "RESULT [%f, %d, %d]%n", nanos / 1e9, result.bytes(), result.checksum());
      }
    }
  }

  private Delivered run(String job, int copies, boolean check) {
    String ours = path(copies == 1 ? "ours" : "ours-" + copies);
    return switch (job) {
      case "write" -> write();
      case "write-delta" -> {
        Tensors.writer(spark.read().parquet(ours)).format("delta").save(path("delta"));
        yield Delivered.NOTHING;
      }
      case "load" -> direct(TorchLoader.of(spark.read().parquet(ours)), check);
      case "foreign" ->
          direct(TorchLoader.of(spark.read().format("tensor").load(path("ray"))), check);
      case "delta" ->
          direct(TorchLoader.of(spark.read().format("delta").load(path("delta"))), check);
      case "filter" ->
          direct(
              TorchLoader.of(spark.read().parquet(path("ours")).where("label % 10 != 0")), check);
      case "map" -> map(ours, 1, check);
      case "maps" -> map(ours, 3, check);
      case "shuffled" -> shuffled(ours, 0, check);
      case "later" -> shuffled(ours, 1, check);
      case "augment" -> Crops.epoch(folder.resolve("table"), check);
      case "jpeg" -> {
        ImageSteps steps = ImageSteps.decode().randomCrop(CROP, CROP).channelsLast();
        TorchLoader loader = TorchLoader.of(spark.read().parquet(path("ray")));
        yield direct(loader.images("x", check ? steps.withoutRandom() : steps), check);
      }
      default -> throw new IllegalArgumentException(job);
    };
  }

  private Delivered write() {
    Dataset<Row> rows = Workload.valueOf(workload.toUpperCase(Locale.ROOT)).generate(spark, scale);
    Tensors.writer(rows).parquet(path("ours"));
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

  /**
   * To compare with the others, the checked pass doubles once, and its other maps change nothing.
   */
  private Delivered map(String files, int times, boolean check) {
    LongAccumulator bytes = spark.sparkContext().longAccumulator();
    Dataset<Row> doubled = TableJobs.doubled(spark.read().parquet(files), isRagged(), bytes);
    for (int i = 1; i < times; i++) {
      doubled =
          check
              ? Tensors.mapBatches(doubled, Workload.BATCH_SIZE, batch -> batch)
              : TableJobs.doubled(doubled, isRagged(), spark.sparkContext().longAccumulator());
    }
    if (check) {
      return load(TorchLoader.of(doubled), true);
    }
    doubled.write().format("noop").mode("overwrite").save();
    return new Delivered(bytes.value(), 0, 0);
  }

  /** Gives one epoch of a lone worker. A later one is timed alone, and the first from the call. */
  private Delivered shuffled(String files, int epoch, boolean check) {
    boolean ragged = isRagged();
    return TorchLoader.of(spark.read().parquet(files))
        .shuffle(1)
        .mapWorkers(
            worker -> {
              if (epoch == 0) {
                return Delivered.by(worker.epoch(0), ragged, check);
              }
              Delivered unused = Delivered.by(worker.epoch(0), ragged, false);
              long start = System.nanoTime();
              Delivered later = Delivered.by(worker.epoch(epoch), ragged, check);
              return new Delivered(later.bytes(), later.checksum(), System.nanoTime() - start);
            })
        .get(0);
  }

  private boolean isRagged() {
    return workload.equals(Workload.BAGS.toString());
  }

  private String path(String name) {
    return folder.resolve(name).toString();
  }
}
