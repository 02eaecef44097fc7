package io.sparktensor.it.job;

import io.sparktensor.spark.Tensors;
import java.io.IOException;
import org.apache.spark.sql.SparkSession;

/** Runs with the jar of the other Spark line. */
public final class WrongJar {
  private WrongJar() {}

  public static void main(String[] args) throws IOException {
    try (SparkSession spark = SparkSession.builder().getOrCreate()) {
      spark.range(3).write().parquet(args[0]);
      System.out.println("plain Spark: " + spark.read().parquet(args[0]).count());
      report("SQL", () -> spark.sql("SELECT tensor(array(1))").collect());
      report("source", () -> spark.read().format("tensor").load(args[0]).collect());
      report("Java", () -> Tensors.range(spark, 1, 1).collect());
    }
  }

  private static void report(String way, Runnable call) {
    try {
      call.run();
    } catch (Throwable failure) {
      Throwable cause = failure;
      while (cause.getCause() != null) {
        cause = cause.getCause();
      }
      System.out.println(way + ": " + cause.getMessage());
    }
  }
}
