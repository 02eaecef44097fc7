package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.assertj.core.api.Assertions;

/** A standalone master and two workers on loopback, from a PySpark that bin/test --all unpacks. */
final class Cluster implements AutoCloseable {
  static final Path ROOT = Path.of(System.getProperty("root"));
  private static final Path HOME =
      ROOT.resolve(".venv/spark/" + org.apache.spark.package$.MODULE$.SPARK_VERSION() + "/pyspark");
  static final String QUICK_START =
      Assertions.linesOf(ROOT.resolve("bin/quick-start.options").toFile(), StandardCharsets.UTF_8)
          .stream()
          .filter(line -> line.startsWith("-"))
          .collect(Collectors.joining(" ", "", " -Dai.djl.offline=true"));

  final String master;
  private final Path folder;
  private final List<Process> daemons = new ArrayList<>();

  /**
   * Each worker has two cores and two stand-in GPUs, which the second one's environment renumbers.
   */
  Cluster(Path folder) throws IOException {
    assertThat(HOME).as("The Spark that bin/test --all installs").exists();
    this.folder = folder;
    int port;
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      port = free.getLocalPort();
    }
    master = "spark://127.0.0.1:" + port;
    daemons.add(
        start(
            "master",
            Map.of(),
            List.of(
                "spark-class",
                "org.apache.spark.deploy.master.Master",
                "--host",
                "127.0.0.1",
                "--port",
                "" + port,
                "--webui-port",
                "0")));
    eventually(() -> log("master").contains("ALIVE"));
    startWorker("first", "\"0\", \"1\"", Map.of());
    startWorker("second", "\"4\", \"7\"", Map.of("CUDA_VISIBLE_DEVICES", "7,4"));
  }

  private void startWorker(String name, String gpus, Map<String, String> environment)
      throws IOException {
    Path script =
        Files.writeString(
            folder.resolve(name + ".sh"),
            "#!/bin/sh\necho '{\"name\": \"gpu\", \"addresses\": [" + gpus + "]}'\n");
    assertThat(script.toFile().setExecutable(true)).isTrue();
    Map<String, String> own = new HashMap<>(environment);
    own.put(
        "SPARK_WORKER_OPTS",
        "-Dspark.worker.resource.gpu.amount=2 -Dspark.worker.resource.gpu.discoveryScript="
            + script);
    own.put("SPARK_LOCAL_DIRS", folder.resolve(name + "-local").toString());
    daemons.add(
        start(
            name,
            own,
            List.of(
                "spark-class",
                "org.apache.spark.deploy.worker.Worker",
                "--host",
                "127.0.0.1",
                "--webui-port",
                "0",
                "--cores",
                "2",
                "--memory",
                "1g",
                "--work-dir",
                folder.resolve(name).toString(),
                master)));
  }

  /** Runs one of Spark's commands on executors with a small heap, and returns what it printed. */
  String run(String name, String input, String command, String... arguments) throws Exception {
    List<String> all =
        new ArrayList<>(
            List.of(
                command,
                "--master",
                master,
                "--executor-memory",
                "512m",
                "--driver-java-options",
                QUICK_START));
    for (String setting :
        List.of(
            "spark.executor.extraJavaOptions=" + QUICK_START + " -Xms512m -XX:+AlwaysPreTouch",
            "spark.cores.max=4",
            "spark.scheduler.minRegisteredResourcesRatio=1",
            "spark.ui.enabled=false",
            "spark.ui.showConsoleProgress=false",
            "spark.driver.host=127.0.0.1",
            "spark.sql.shuffle.partitions=3",
            "spark.jars.ivy=" + folder.resolve("ivy"))) {
      Collections.addAll(all, "--conf", setting);
    }
    Collections.addAll(all, arguments);
    Process process = start(name, Map.of(), all);
    try {
      try (OutputStream in = process.getOutputStream()) {
        in.write(input.getBytes(StandardCharsets.UTF_8));
      }
      process.waitFor();
    } finally {
      stop(process);
    }
    return log(name);
  }

  private Process start(String name, Map<String, String> environment, List<String> command)
      throws IOException {
    ProcessBuilder builder =
        new ProcessBuilder(new ArrayList<>(command))
            .directory(folder.toFile())
            .redirectErrorStream(true)
            .redirectOutput(folder.resolve(name + ".log").toFile());
    builder.command().set(0, HOME.resolve("bin/" + command.get(0)).toString());
    builder.environment().remove("CUDA_VISIBLE_DEVICES");
    builder
        .environment()
        .putAll(
            Map.of(
                "SPARK_HOME",
                HOME.toString(),
                "SPARK_LOCAL_IP",
                "127.0.0.1",
                "SPARK_DAEMON_MEMORY",
                "256m",
                // Spark 4 would open a port for submissions, whose number is fixed.
                "SPARK_DAEMON_JAVA_OPTS",
                QUICK_START + " -Dspark.master.rest.enabled=false",
                "PYSPARK_PYTHON",
                ROOT.resolve(".venv/bin/python").toString()));
    builder.environment().putAll(environment);
    return builder.start();
  }

  private String log(String name) {
    return Assertions.contentOf(folder.resolve(name + ".log").toFile(), StandardCharsets.UTF_8);
  }

  private static void stop(Process process) {
    List<ProcessHandle> descendants = process.descendants().toList();
    process.destroyForcibly().onExit().join();
    descendants.forEach(ProcessHandle::destroyForcibly);
  }

  @Override
  public void close() {
    daemons.forEach(Cluster::stop);
  }
}
