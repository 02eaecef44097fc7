package io.sparktensor.serving.internal.cli;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.serving.ModelServer;
import io.sparktensor.serving.ServerOptions;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The server's command line. */
@Command(
    name = "spark-tensor serve",
    description =
        "Serves a saved model by the Open Inference Protocol, and an embedding model also by OpenAI's API, until SIGTERM or Ctrl-C.",
    sortOptions = false,
    showDefaultValues = true)
public final class Serve implements Callable<Integer> {
  private static final ServerOptions DEFAULTS = ServerOptions.of("model", 8000);

  @Parameters(
      paramLabel = "MODEL_DIR",
      description = "The saved model.",
      showDefaultValue = CommandLine.Help.Visibility.NEVER)
  Path folder = Path.of("");

  @Option(names = "--name", description = "The model's name in URLs; by default, its folder's.")
  @Nullable String name;

  @Option(names = "--host", description = "The address to listen on. There is no authentication.")
  String host = DEFAULTS.host();

  @Option(names = "--port", description = "0 for any that is free.")
  int port = DEFAULTS.port();

  @Option(
      names = "--jars",
      split = ",",
      paramLabel = "JAR",
      description = "Jars with the classes that the model names.")
  List<Path> jars = new ArrayList<>();

  @Option(names = "--device", description = "cpu, cuda, or one such as cuda:1.")
  String device = DEFAULTS.device();

  @Option(
      names = "--max-batch-rows",
      paramLabel = "ROWS",
      description = "Requests are merged up to this size.")
  int maxBatchRows = DEFAULTS.maxBatchRows();

  @Option(
      names = "--max-wait-ms",
      paramLabel = "MS",
      description = "How long a request waits for others.")
  long maxWait = DEFAULTS.maxWait().toMillis();

  @Option(
      names = "--max-requests",
      paramLabel = "COUNT",
      description = "Past so many under way, the answer is 429.")
  int maxRequests = DEFAULTS.maxRequests();

  @Option(
      names = "--max-body-bytes",
      paramLabel = "BYTES",
      description = "Past this size, the answer is 413.")
  int maxBodyBytes = DEFAULTS.maxBodyBytes();

  @Option(
      names = "--trust-code",
      description = "Runs the model's Python functions, which can do anything that you can.")
  boolean trustCode;

  @Option(names = "--python", paramLabel = "PROGRAM", description = "The Python that runs them.")
  String python = System.getProperty("spark.tensor.python", "python3");

  @Option(
      names = "--python-workers",
      paramLabel = "COUNT",
      description = "Its processes, each with a batch of its own.")
  int pythonWorkers = 2;

  @Option(
      names = "--python-timeout-ms",
      paramLabel = "MS",
      description = "Past this time for a batch, the answer is 504, and the process is replaced.")
  long pythonTimeout = 30_000;

  @Option(names = "--help", usageHelp = true, description = "Shows this text.")
  boolean help;

  public static void main(String[] args) {
    setDefaultProperties();
    System.exit(new CommandLine(new Serve()).execute(args));
  }

  static void setDefaultProperties() {
    System.getProperties().putIfAbsent("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    // It warns of a lack of CUDA whatever the device.
    System.getProperties()
        .putIfAbsent("org.slf4j.simpleLogger.log.ai.djl.onnxruntime.engine.OrtEngine", "error");
    // Or DJL would start torch beside ONNX Runtime, and download it if it is not there.
    System.getProperties().putIfAbsent("ai.djl.onnx.disable_alternative", "true");
  }

  /** Puts the jars on the class path of this thread, and of the threads that it starts. */
  static void addJars(List<Path> jars) throws IOException {
    List<URL> urls = new ArrayList<>();
    for (Path jar : jars) {
      urls.add(jar.toRealPath().toUri().toURL());
    }
    Thread.currentThread()
        .setContextClassLoader(
            new URLClassLoader(urls.toArray(URL[]::new), Serve.class.getClassLoader()));
  }

  @Override
  public Integer call() throws InterruptedException {
    try {
      addJars(jars);
      SavedModel model = SavedModel.load(folder);
      if (trustCode) {
        Checks.atLeast("--python-workers", pythonWorkers, 1);
        model = model.trustCode(python, pythonWorkers, Duration.ofMillis(pythonTimeout));
      }
      String named =
          name != null ? name : folder.toAbsolutePath().normalize().getFileName().toString();
      ModelServer server =
          ModelServer.start(
              model,
              new ServerOptions(
                  named,
                  host,
                  port,
                  device,
                  maxBatchRows,
                  Duration.ofMillis(maxWait),
                  maxRequests,
                  maxBodyBytes));
      Runtime.getRuntime().addShutdownHook(new Thread(server::close));
      System.out.printf(
          "Serving http://%s:%d/v2/models/%s%n",
          host.contains(":") ? "[" + host + "]" : host, server.port(), named);
    } catch (TensorException | IOException e) {
      System.err.println(
          e instanceof TensorException ? e.getMessage() : "Cannot read a file: " + e);
      return 1;
    }
    Thread.currentThread().join();
    return 0;
  }
}
