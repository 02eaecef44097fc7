package io.sparktensor.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.preprocess.PythonFunction;
import io.sparktensor.internal.python.MessageChannel.Message;
import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.net.URL;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** A Python process that runs a model's functions. Only one thread may use it at a time. */
final class PythonProcess {
  private static final String PACKAGE = "spark_tensor/__init__.py";

  /** Takes the working folder off the path, so that no file there hides a module. */
  private static final String MAIN =
      "import sys; sys.path[:] = filter(None, sys.path); from spark_tensor._serving._worker import main; main()";

  /** Loading may take long, since it can import torch or read a tokenizer. */
  private static final Duration START = Duration.ofMinutes(10);

  private final PythonSettings settings;
  private final Process process;
  private final MessageChannel channel;
  private @Nullable List<PythonFunction> unsent;

  /** Does not wait for Python to start. */
  PythonProcess(PythonSettings settings, List<PythonFunction> functions) {
    this.settings = settings;
    this.unsent = functions;
    ProcessBuilder builder =
        new ProcessBuilder(settings.executable(), "-c", MAIN)
            .redirectError(ProcessBuilder.Redirect.INHERIT);
    Map<String, String> environment = builder.environment();
    environment.putAll(settings.environment());
    environment.putIfAbsent("OMP_NUM_THREADS", "1");
    List<String> path = new ArrayList<>(ownPackage());
    path.addAll(settings.path());
    path.add(environment.getOrDefault("PYTHONPATH", ""));
    path.removeIf(String::isEmpty);
    environment.put("PYTHONPATH", String.join(File.pathSeparator, path));
    try {
      process = builder.start();
    } catch (IOException e) {
      throw new TensorException(
          "Python does not start: %s. Name one that has the model's packages, as with --python."
              .formatted(e.getMessage()),
          e);
    }
    channel = MessageChannel.overPipes(process.getInputStream(), process.getOutputStream());
  }

  /** Returns this class's jar, which also holds the Python package of the same release. */
  private static List<String> ownPackage() {
    URL found = PythonProcess.class.getClassLoader().getResource(PACKAGE);
    Matcher place =
        Pattern.compile("(?:jar:)?(file:.*?)!?/" + PACKAGE).matcher(String.valueOf(found));
    return place.matches() ? List.of(Path.of(URI.create(place.group(1))).toString()) : List.of();
  }

  /** Sends the functions on the first call, and throws if Python cannot load them. */
  void load() {
    if (unsent != null) {
      ObjectNode header = MessageChannel.newHeader().putPOJO("functions", unsent);
      unsent = null;
      try {
        exchange(new Message(header, List.of()), START, "Loading the model's code");
      } catch (RuntimeException e) {
        kill();
        if (!(e instanceof PythonFailure failure)) {
          throw e;
        }
        String remedy =
            " Check that %s is a Python with the packages that the model and spark-tensor need.";
        boolean explained = failure.kind == PythonFailure.Kind.REFUSED;
        throw new TensorException(
            failure.getMessage() + (explained ? "" : remedy.formatted(settings.executable())), e);
      }
    }
  }

  BatchColumns call(int index, String name, BatchColumns batch) {
    load();
    Message request = BatchMessages.write(batch);
    request.header().put("function", index);
    return BatchMessages.read(exchange(request, settings.timeout(), "The function " + name));
  }

  boolean isAlive() {
    return process.isAlive();
  }

  void kill() {
    process.descendants().forEach(ProcessHandle::destroyForcibly);
    process.toHandle().destroyForcibly();
    process.onExit().join();
  }

  @SuppressWarnings("FutureReturnValueIgnored")
  private Message exchange(Message request, Duration timeout, String who) {
    CompletableFuture<Boolean> answered = new CompletableFuture<>();
    AtomicBoolean late = new AtomicBoolean();
    answered
        .orTimeout(timeout.toNanos(), TimeUnit.NANOSECONDS)
        .exceptionally(
            expired -> {
              late.set(true);
              kill();
              return false;
            });
    Message reply;
    try {
      channel.send(request);
      reply = channel.receive();
    } catch (IOException e) {
      throw ended(late.get(), timeout, who);
    } catch (RuntimeException | Error e) {
      kill(); // It may be in the middle of a message.
      throw e;
    } finally {
      answered.complete(true);
    }
    JsonNode header = reply.header();
    if (header.has("refusal")) {
      boolean misfit = header.path("misfit").asBoolean();
      throw new PythonFailure(
          misfit ? PythonFailure.Kind.MISFIT : PythonFailure.Kind.REFUSED,
          header.path("refusal").asText(),
          "");
    }
    if (header.has("raised")) {
      String message = "%s raised %s.".formatted(who, header.path("raised").asText());
      throw new PythonFailure(PythonFailure.Kind.RAISED, message, header.path("trace").asText());
    }
    return reply;
  }

  private PythonFailure ended(boolean late, Duration timeout, String who) {
    // Its pipes close a little before its own exit code is there.
    process.onExit().completeOnTimeout(process, 1, TimeUnit.SECONDS).join();
    kill();
    return late
        ? new PythonFailure(
            PythonFailure.Kind.TIMED_OUT,
            "%s took over %s seconds, and its process was ended."
                .formatted(who, timeout.toMillis() / 1000.0),
            "")
        : new PythonFailure(
            PythonFailure.Kind.ENDED,
            "%s ended its process, with the exit code %d; see its standard error."
                .formatted(who, process.exitValue()),
            "");
  }
}
