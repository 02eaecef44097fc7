package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.it.job.Job;
import io.sparktensor.it.job.WrongJar;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import java.util.spi.ToolProvider;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/**
 * The packaged jar on a real cluster. The scenarios are in {@code it.job}, and run in its driver.
 */
@Timeout(value = 8, unit = TimeUnit.MINUTES)
@Tag("cluster")
class ClusterTest {
  private static final List<String> CLASS_PATH =
      List.of(System.getProperty("java.class.path").split(File.pathSeparator));
  private static final String OURS = jars("spark-plugin/target/.*jar");
  private static final String LIBRARIES =
      jars("/ai/djl/(api|pytorch)/|/jna/jna/|assertj-core|/byte-buddy/");
  private static final String ARTIFACT =
      Path.of(OURS).getFileName().toString().replaceAll("-\\d.*", "");
  private static final String VERSION = OURS.replaceAll(".*" + ARTIFACT + "-|\\.jar$", "");

  @TempDir static Path folder;

  private static Cluster cluster;
  private static String job;

  private static String jars(String pattern) {
    return CLASS_PATH.stream()
        .filter(Pattern.compile(pattern).asPredicate())
        .collect(Collectors.joining(","));
  }

  @BeforeAll
  static void start() throws IOException {
    job = folder.resolve("job.jar").toString();
    assertThat(
            ToolProvider.findFirst("jar")
                .orElseThrow()
                .run(
                    System.out,
                    System.err,
                    "cf",
                    job,
                    "-C",
                    jars("integration-tests.*test-classes"),
                    "io/sparktensor/it/job"))
        .isZero();
    Path release =
        Files.createDirectories(
            folder.resolve("repository/io/sparktensor/" + ARTIFACT + "/" + VERSION));
    Files.copy(Path.of(OURS), release.resolve(ARTIFACT + "-" + VERSION + ".jar"));
    Files.copy(
        Path.of(OURS).resolveSibling("published.pom"),
        release.resolve(ARTIFACT + "-" + VERSION + ".pom"));
    // With no other resolver, so that the POM must need nothing else.
    Files.writeString(
        folder.resolve("ivy.xml"),
        """
        <ivysettings><settings defaultResolver="only"/><resolvers>
        <ibiblio name="only" m2compatible="true" root="%s"/></resolvers></ivysettings>
        """
            .formatted(folder.resolve("repository").toUri()));
    cluster = new Cluster(folder);
  }

  @AfterAll
  static void stop() {
    if (cluster != null) {
      cluster.close();
    }
  }

  private static String[] withPackagesAndGpus(String... more) {
    return Stream.concat(
            Stream.of(
                "--packages",
                "io.sparktensor:" + ARTIFACT + ":" + VERSION,
                "--conf",
                "spark.jars.ivySettings=" + folder.resolve("ivy.xml"),
                "--conf",
                "spark.executor.resource.gpu.amount=2",
                "--conf",
                "spark.task.resource.gpu.amount=1"),
            Stream.of(more))
        .toArray(String[]::new);
  }

  @TestFactory
  Stream<DynamicTest> underSparkSubmitWithKryo() throws Exception {
    String output =
        cluster.run(
            "submit",
            "",
            "spark-submit",
            "--jars",
            OURS + "," + LIBRARIES,
            "--conf",
            "spark.serializer=org.apache.spark.serializer.KryoSerializer",
            "--class",
            Job.class.getName(),
            job,
            folder.resolve("data").toString());
    return Job.scenarios().keySet().stream()
        .map(
            name ->
                DynamicTest.dynamicTest(
                    name,
                    () ->
                        assertThat(
                                output.replaceFirst(
                                    "(?s)^.*(started: " + name + ".*?)started: .*", "$1"))
                            .contains("passed: " + name)));
  }

  @Test
  @Tag("line")
  void sparkShellRunsScalaFunctionsAndEachTaskTakesItsGpu() throws Exception {
    String output =
        cluster.run(
            "shell",
            Files.readString(Cluster.ROOT.resolve("docs/deploy.md"))
                    .split("```scala", -1)[1]
                    .split("```", -1)[0]
                + "println(\"gpus: \" + io.sparktensor.it.job.Gpus.chosen(spark, \"%s\"))\n"
                    .formatted(folder.resolve("gpus")),
            "spark-shell",
            withPackagesAndGpus("--jars", job + "," + LIBRARIES));
    assertThat(output).containsPattern("(?<!// )sum: 24");
    assertThat(output).contains("gpus: {0=0, 1=1, 4=1, 7=0}");
  }

  @Test
  @Tag("line")
  void pythonComesWithThePackageAndTakesTheSameGpus() throws Exception {
    String output =
        cluster.run(
            "python",
            "",
            "spark-submit",
            withPackagesAndGpus(
                Path.of("src/test/python/cluster_job.py").toAbsolutePath().toString()));
    assertThat(output).contains("sum: 19800");
    assertThat(output)
        .contains("gpus: [('0', 'cuda:0'), ('1', 'cuda:1'), ('4', 'cuda:1'), ('7', 'cuda:0')]")
        .contains("resources: given");
  }

  @Test
  @Tag("line")
  void theOtherLinesJarNamesTheRightOne() throws Exception {
    boolean isOlder = ARTIFACT.endsWith("2.12");
    Path other =
        Cluster.ROOT.resolve(
            (isOlder
                    ? "spark-plugin/target/spark-4/spark-tensor_2.13-"
                    : "target/other-line/spark-tensor_2.12-")
                + VERSION
                + ".jar");
    assertThat(other).as("The jar that bin/test --all builds first").exists();
    String output =
        cluster.run(
            "wrong",
            "",
            "spark-submit",
            "--master",
            "local[1]",
            // Verification is where a jar for another Scala would fail first.
            "--driver-java-options",
            Cluster.QUICK_START + " -XX:+BytecodeVerificationRemote",
            "--jars",
            other.toString(),
            "--class",
            WrongJar.class.getName(),
            job,
            folder.resolve("plain").toString());
    assertThat(output).contains("plain Spark: 3");
    for (String way : List.of("SQL", "Java", "source")) {
      assertThat(output).contains(way + ": This jar is spark-tensor_");
    }
    assertThat(output).contains("Take " + ARTIFACT);
  }
}
