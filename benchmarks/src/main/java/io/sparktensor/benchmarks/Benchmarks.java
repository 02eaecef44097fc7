package io.sparktensor.benchmarks;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import org.apache.commons.io.FileUtils;
import org.apache.spark.sql.SparkSession;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The command line of {@code bin/benchmark}. */
@Command(
    name = "bin/benchmark",
    description =
        "Makes the data, runs each path in turn, and prints a table. For the race against Ray Data, PyArrow and PySpark, see bin/benchmark peers --help; against Ray Serve, bin/benchmark serving --help; for JMH, bin/benchmark kernels -h. bin/benchmark headline redraws the README's chart.",
    showDefaultValues = true)
public final class Benchmarks implements Callable<Integer> {
  enum Job {
    LOAD,
    MAP,
    EPOCHS,
    STAGING,
    MEMORY
  }

  @Parameters(
      paramLabel = "JOB",
      description = "Any of load, map, epochs, staging and memory. The last needs 25 GB of disk.")
  List<Job> jobs = List.of(Job.LOAD, Job.MAP, Job.EPOCHS, Job.STAGING);

  @Option(
      names = "--workloads",
      split = ",",
      paramLabel = "NAME",
      description = "The tables to use.")
  List<Workload> workloads = List.of(Workload.values());

  @Option(names = "--scale", description = "Multiplies the number of rows.")
  double scale = 1;

  @Option(names = "--passes", description = "Timed passes, after one to warm up.")
  int passes = 5;

  @Option(names = "--help", usageHelp = true, description = "Shows this text.")
  boolean help;

  public static void main(String[] args) {
    System.exit(run(args));
  }

  /** Returns the exit status. It uses the running Spark, if there is one, and leaves it running. */
  public static int run(String... args) {
    return new CommandLine(new Benchmarks())
        .setCaseInsensitiveEnumValuesAllowed(true)
        .execute(args);
  }

  @Override
  public Integer call() throws IOException, InterruptedException {
    if (passes < 1 || scale <= 0) {
      System.err.println("--passes and --scale must be above 0.");
      return CommandLine.ExitCode.USAGE;
    }
    if (!jobs.equals(List.of(Job.MEMORY))) {
      Race.printHeader(System.out);
    }
    if (jobs.contains(Job.LOAD) || jobs.contains(Job.MAP)) {
      for (Workload workload : workloads) {
        onTables(workload);
      }
    }
    if (jobs.contains(Job.EPOCHS)) {
      workloads.forEach(workload -> LaterEpochs.run(spark(), workload, scale, passes, System.out));
    }
    if (jobs.contains(Job.STAGING)) {
      Staging.run(passes, System.out);
    }
    if (jobs.contains(Job.MEMORY)) {
      for (Workload workload : workloads) {
        ShardMemory.run(workload, scale, System.out);
      }
    }
    return CommandLine.ExitCode.OK;
  }

  private void onTables(Workload workload) throws IOException {
    Path scratch = Files.createTempDirectory("spark-tensor-benchmark");
    try {
      TableJobs tables = new TableJobs(spark(), workload, scale, scratch);
      if (jobs.contains(Job.LOAD)) {
        tables.load(passes).run(System.out);
      }
      if (jobs.contains(Job.MAP)) {
        tables.map(passes).run(System.out);
      }
    } finally {
      FileUtils.deleteDirectory(scratch.toFile());
    }
  }

  static SparkSession spark() {
    return SparkSession.builder()
        .master("local[*]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.host", "127.0.0.1")
        .getOrCreate();
  }
}
