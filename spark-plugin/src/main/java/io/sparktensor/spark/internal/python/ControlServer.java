package io.sparktensor.spark.internal.python;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.ResumeState;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.channels.ClosedChannelException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Answers one Python process's questions, and takes its reports. Each connection carries one
 * request.
 */
final class ControlServer implements AutoCloseable {
  static final String MAIN = "main";

  private static final Logger LOG = LoggerFactory.getLogger(ControlServer.class);

  private final Map<String, PythonLoader> data;
  private final Consumer<byte[]> reporter;
  private final Function<String, List<String>> allGather;
  private final LocalSocket socket;

  /** Takes over the data. */
  ControlServer(
      Map<String, PythonLoader> data,
      Consumer<byte[]> reporter,
      Function<String, List<String>> allGather) {
    this(data, reporter, allGather, ControlServer::start);
  }

  /** Serves each connection on {@code threads}. */
  ControlServer(
      Map<String, PythonLoader> data,
      Consumer<byte[]> reporter,
      Function<String, List<String>> allGather,
      Executor threads) {
    this.allGather = allGather;
    this.data = data;
    this.reporter = reporter;
    try {
      socket = new LocalSocket();
    } catch (TensorException e) {
      Failures.closeAll(data.values());
      throw e;
    }
    start(() -> accept(threads));
  }

  String path() {
    return socket.path();
  }

  /** Whatever ends this closes the socket, or Python would wait in its backlog for ever. */
  private void accept(Executor threads) {
    Wire unserved = null;
    try (socket) {
      while (true) {
        Wire wire = socket.accept();
        unserved = wire;
        threads.execute(() -> serve(wire));
        unserved = null;
      }
    } catch (ClosedChannelException e) {
      LOG.debug("The socket {} is closed.", path(), e);
    } catch (IOException | RuntimeException | Error e) {
      LOG.error("Cannot take a connection from Python on {}.", path(), e);
      Failures.closeAll(unserved == null ? List.of() : List.of(unserved));
    }
  }

  private void serve(Wire wire) {
    try (wire) {
      ObjectNode reply;
      try {
        reply = answer(wire.receive(), wire);
      } catch (Throwable e) { // Spark throws checked exceptions that it has not declared.
        StringWriter trace = new StringWriter();
        e.printStackTrace(new PrintWriter(trace));
        reply = JsonNodeFactory.instance.objectNode().put("error", trace.toString());
      }
      wire.send(reply);
    } catch (IOException e) {
      LOG.debug("Python has hung up, as it does when it leaves an epoch early.", e);
    }
  }

  private ObjectNode answer(JsonNode request, Wire wire) throws IOException {
    Supplier<PythonLoader> served =
        () -> requireNonNull(data.get(request.path("data").asText(MAIN)));
    switch (request.path("do").asText()) {
      case "describe" -> {
        return served.get().describe();
      }
      case "stats" -> {
        return served.get().stats(request.path("counted"));
      }
      case "check" -> served.get().check(ResumeState.parse(request.path("state").asText()));
      case "stream" -> served.get().stream(request.path("epoch").intValue(), wire);
      case "gather" -> {
        ObjectNode reply = JsonNodeFactory.instance.objectNode();
        allGather.apply(request.path("text").asText()).forEach(reply.putArray("texts")::add);
        return reply;
      }
      case "end" -> served.get().endPass();
      case "report" -> reporter.accept(wire.buffer(request, "A report"));
      case "close" -> close();
      default -> throw new IllegalArgumentException(request.toString());
    }
    return JsonNodeFactory.instance.objectNode();
  }

  private static void start(Runnable body) {
    Thread thread = new Thread(body, "spark-tensor-python");
    thread.setDaemon(true);
    thread.start();
  }

  @Override
  public void close() {
    List<AutoCloseable> all = new ArrayList<>(data.values());
    all.add(socket);
    Failures.closeAll(all);
  }
}
