package io.sparktensor.examples;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.commons.io.FileUtils;
import org.apache.spark.sql.SparkSession;

/** Runs one example on a local Spark, in a scratch folder. */
public final class Examples {
  private interface Example {
    void run(SparkSession spark, Path scratch) throws IOException, InterruptedException;
  }

  private static final Map<String, Example> ALL =
      new TreeMap<>(
          Map.of(
              "bags",
              (spark, scratch) -> Bags.run(spark),
              "digits",
              Digits::run,
              "hello",
              (spark, scratch) -> Hello.run(spark),
              "tabular",
              Tabular::run));

  private Examples() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    Example example = args.length == 1 ? ALL.get(args[0]) : null;
    if (example == null) {
      System.err.println(
          "Usage: bin/example NAME, where NAME is a folder in examples that has a script called run, or one of "
              + ALL.keySet());
      System.exit(List.of(args).equals(List.of("--help")) ? 0 : 2);
      return;
    }
    Path scratch = Files.createTempDirectory("spark-tensor-example");
    System.out.println("Starting a local Spark");
    try (SparkSession spark =
        SparkSession.builder()
            .master("local[2]")
            .config("spark.ui.enabled", "false")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.sql.shuffle.partitions", "2")
            .getOrCreate()) {
      example.run(spark, scratch);
    } finally {
      FileUtils.deleteDirectory(scratch.toFile());
    }
  }
}
