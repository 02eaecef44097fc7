package io.sparktensor.spark.internal.python;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.DaemonThreads;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.python.MessageChannel;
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
 * Answers one Python process's requests about its loaders, and receives its reports. Each
 * connection carries one request.
 */
final class ControlServer implements AutoCloseable {
  static final String MAIN = "main";

  private static final Executor THREADS = new DaemonThreads("python");
  private static final Logger LOG = LoggerFactory.getLogger(ControlServer.class);

  private final Map<String, PythonLoader> loaders;
  private final Consumer<byte[]> reporter;
  private final Function<String, List<String>> allGather;
  private final LocalSocket socket;

  /** Owns the loaders from here on, and closes them. */
  ControlServer(
      Map<String, PythonLoader> loaders,
      Consumer<byte[]> reporter,
      Function<String, List<String>> allGather) {
    this(loaders, reporter, allGather, THREADS);
  }

  /** Serves each connection on {@code threads}. */
  ControlServer(
      Map<String, PythonLoader> loaders,
      Consumer<byte[]> reporter,
      Function<String, List<String>> allGather,
      Executor threads) {
    this.allGather = allGather;
    this.loaders = loaders;
    this.reporter = reporter;
    try {
      socket = new LocalSocket();
    } catch (TensorException e) {
      Failures.closeAll(loaders.values());
      throw e;
    }
    THREADS.execute(() -> accept(threads));
  }

  String path() {
    return socket.path();
  }

  /** Accepts connections. It closes the socket however it ends, or Python would wait for ever. */
  private void accept(Executor threads) {
    MessageChannel unserved = null;
    try (socket) {
      while (true) {
        MessageChannel channel = socket.accept();
        unserved = channel;
        threads.execute(() -> serve(channel));
        unserved = null;
      }
    } catch (ClosedChannelException e) {
      LOG.debug("The socket {} is closed.", path(), e);
    } catch (IOException | RuntimeException | Error e) {
      LOG.error("Cannot take a connection from Python on {}.", path(), e);
      Failures.closeAll(unserved == null ? List.of() : List.of(unserved));
    }
  }

  private void serve(MessageChannel channel) {
    try (channel) {
      ObjectNode reply;
      try {
        reply = answer(channel.receiveHeader(), channel);
      } catch (Throwable e) { // Spark throws checked exceptions that it has not declared.
        StringWriter trace = new StringWriter();
        e.printStackTrace(new PrintWriter(trace));
        reply = MessageChannel.newHeader().put("error", trace.toString());
      }
      channel.send(reply);
    } catch (IOException e) {
      LOG.debug("Python has hung up, as it does when it leaves an epoch early.", e);
    }
  }

  private ObjectNode answer(JsonNode request, MessageChannel channel) throws IOException {
    Supplier<PythonLoader> loader =
        () -> requireNonNull(loaders.get(request.path("data").asText(MAIN)));
    switch (request.path("do").asText()) {
      case "describe" -> {
        return loader.get().describe();
      }
      case "stats" -> {
        return loader.get().stats(request.path("counted"));
      }
      case "check" -> loader.get().check(ResumeState.parse(request.path("state").asText()));
      case "verify" -> loader.get().verify();
      case "stream" -> loader.get().stream(request.path("epoch").intValue(), channel);
      case "gather" -> {
        ObjectNode reply = MessageChannel.newHeader();
        allGather.apply(request.path("text").asText()).forEach(reply.putArray("texts")::add);
        return reply;
      }
      case "end" -> loader.get().endPass();
      case "report" -> reporter.accept(channel.receiveBytes(request, "A report"));
      case "close" -> close();
      default -> throw new IllegalArgumentException(request.toString());
    }
    return MessageChannel.newHeader();
  }

  @Override
  public void close() {
    List<AutoCloseable> all = new ArrayList<>(loaders.values());
    all.add(socket);
    Failures.closeAll(all);
  }
}
