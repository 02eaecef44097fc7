package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.benchmarks.Benchmarks;
import io.sparktensor.examples.Bags;
import io.sparktensor.examples.Digits;
import io.sparktensor.examples.Hello;
import io.sparktensor.spark.Tensors;
import io.sparktensor.testing.Python;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The examples and benchmarks, and the jar in a JVM that has no DJL. */
class ProgramsTest extends SparkSuite {
  private static final Path ROOT = Path.of(System.getProperty("root"));

  @Test
  void digitsAreLearnedFromBlocksThatPyArrowOpens() throws Exception {
    // Links keep the spools' files, which are deleted when their workers end.
    Path kept = Files.createDirectory(scratch.resolve("kept"));
    CompletableFuture<Boolean> trained = new CompletableFuture<>();
    CompletableFuture<Void> watching =
        CompletableFuture.runAsync(
            () -> {
              while (!trained.isDone()) {
                WorkersTest.spoolFiles().forEach(file -> link(kept, file));
                LockSupport.parkNanos(10_000_000);
              }
            },
            body -> new Thread(body).start());
    try {
      assertThat(Digits.run(spark(), Files.createDirectory(scratch.resolve("run"))))
          .isGreaterThanOrEqualTo(0.93);
    } finally {
      trained.complete(true);
      watching.join();
    }
    assertThat(Python.run("blocks.py", kept))
        .containsPattern("image fixed_size_binary\\[256], label int64.*: 1437}");
  }

  private static void link(Path folder, File file) {
    try {
      Files.createLink(folder.resolve(file.getName()), file.toPath());
    } catch (FileAlreadyExistsException | NoSuchFileException e) {
      // It has been seen before, or is gone.
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Test
  void theBagsLossFalls() {
    List<Double> losses = Bags.run(spark());
    assertThat(losses.get(losses.size() - 1)).isLessThan(losses.get(0) * 0.8);
  }

  @Test
  void theReadmesJavaIsTheHelloExample() throws IOException {
    String readme = Files.readString(ROOT.resolve("README.md"));
    String snippet =
        readme.substring(
            readme.indexOf("```java\n") + 8,
            readme.indexOf("```", readme.indexOf("```java\n") + 8));
    assertThat(
            Files.readString(
                ROOT.resolve("examples/src/main/java/io/sparktensor/examples/Hello.java")))
        .containsIgnoringWhitespaces(snippet);
    assertThat(printed(() -> Hello.run(spark()))).contains("(8, 4, 4)");
  }

  @Test
  void theBenchmarksRunOnEveryWorkload() {
    String table =
        printed(
            () ->
                assertThat(Benchmarks.run("load", "map", "epochs", "--scale=0.002", "--passes=1"))
                    .isZero());
    for (String workload : List.of("images", "cifar", "tokens", "embeddings", "bags")) {
      assertThat(table)
          .contains("| load " + workload, "| map " + workload, "| later epoch " + workload);
    }
  }

  public static final class WithoutTorch {
    public static void main(String[] args) throws IOException {
      try (SparkSession spark =
          SparkSession.builder()
              .master("local[1]")
              .config("spark.ui.enabled", "false")
              .getOrCreate()) {
        Dataset<Row> mapped = Tensors.mapTensors(Tensors.range(spark, 3, 1), 2, t -> t.add(1));
        Tensors.batches(Tensors.asFixed(Tensors.toArray(mapped, "value"), "value"), 3)
            .forEach(System.out::println);
      }
    }
  }

  @Test
  @Tag("cluster")
  void usersWhoWantNoTorchNeedNeitherDjlNorMllib() throws Exception {
    String classPath =
        Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator, -1))
            .filter(
                jar ->
                    !jar.matches(".*(/ai/djl/|/jna/|spark-mllib|spark-tensor-(core|torch|udt)).*"))
            .collect(Collectors.joining(File.pathSeparator));
    Process process =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "@" + ROOT.resolve("bin/jvm.options"),
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-cp",
                classPath,
                WithoutTorch.class.getName())
            .redirectErrorStream(true)
            .start();
    assertThat(new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8))
        .contains("int64[3,1] [[1], [2], [3]]");
    assertThat(process.waitFor()).isZero();
  }
}
