package io.sparktensor.serving.internal.cli;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.python.BatchMessages;
import io.sparktensor.internal.python.Message;
import io.sparktensor.internal.python.PythonFailure;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.ml.RequestBatcher;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.torch.LoadedModel;
import java.io.BufferedOutputStream;
import java.io.EOFException;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletionException;

/** The JVM behind Python's {@code load_model}: batches in on standard input, and answers out. */
public final class PipeServer {
  /** As a server's batch does, this bounds what the steps and the network take at once. */
  private static final int MAX_ROWS = 256;

  private PipeServer() {}

  /** The first message has the options. It ends with its input. */
  public static void main(String[] args) throws IOException {
    OutputStream out = new BufferedOutputStream(new FileOutputStream(FileDescriptor.out));
    System.setOut(System.err);
    Serve.prepare();
    JsonNode options = Message.read(System.in).header();
    try (LoadedModel model = open(options);
        RequestBatcher inParts = new RequestBatcher(model::predict, MAX_ROWS, Duration.ZERO, 1)) {
      Message.empty().write(out);
      while (true) {
        Message request = Message.read(System.in);
        try {
          BatchMessages.write(
                  Internals.columns(
                      inParts.submit(Internals.batch(BatchMessages.read(request))).join()))
              .write(out);
        } catch (RuntimeException e) {
          failure(e instanceof CompletionException ? requireNonNull(e.getCause()) : e).write(out);
        }
      }
    } catch (EOFException ended) {
      out.close();
    } catch (RuntimeException | IOException e) {
      failure(e).write(out);
    }
  }

  private static LoadedModel open(JsonNode options) throws IOException {
    List<Path> jars = new ArrayList<>();
    options.path("jars").forEach(jar -> jars.add(Path.of(jar.asText())));
    Serve.add(jars);
    SavedModel model = SavedModel.load(Path.of(options.path("folder").asText()));
    if (options.hasNonNull("python")) {
      model = model.trustCode(options.path("python").asText(), 1, PythonSettings.PATIENT);
    }
    return LoadedModel.open(model, options.path("device").asText());
  }

  private static Message failure(Throwable failure) {
    Message reply = Message.empty();
    PythonFailure python = PythonFailure.in(failure);
    boolean ours = failure instanceof TensorException || python != null;
    reply
        .header()
        .put(
            "refusal",
            ours ? failure.getMessage() : "The model failed: " + Failures.summary(failure));
    reply.header().put("trace", python == null ? "" : python.trace);
    return reply;
  }
}
