package io.sparktensor.serving.internal.cli;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.python.BatchMessages;
import io.sparktensor.internal.python.MessageChannel;
import io.sparktensor.internal.python.PythonFailure;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.ml.RequestBatcher;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.torch.LoadedModel;
import java.io.EOFException;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletionException;

/**
 * The Java process that Python's {@code load_model} starts. It reads batches from standard input,
 * and writes their outputs to standard output.
 */
public final class PipeServer {
  /** Larger batches run in parts, which bounds the memory of the steps and the network. */
  private static final int MAX_ROWS = 256;

  private PipeServer() {}

  /** Takes the options from the first message, and runs until its input ends. */
  public static void main(String[] args) throws IOException {
    MessageChannel channel =
        MessageChannel.overPipes(System.in, new FileOutputStream(FileDescriptor.out));
    System.setOut(System.err);
    Serve.setDefaultProperties();
    try (LoadedModel model = open(channel.receiveHeader());
        RequestBatcher inParts = new RequestBatcher(model::predict, MAX_ROWS, Duration.ZERO, 1)) {
      channel.send(MessageChannel.newHeader());
      while (true) {
        MessageChannel.Message request = channel.receive();
        try {
          Batch outputs = inParts.submit(Internals.batch(BatchMessages.read(request))).join();
          channel.send(BatchMessages.write(Internals.columns(outputs)));
        } catch (RuntimeException e) {
          channel.send(
              failure(e instanceof CompletionException ? requireNonNull(e.getCause()) : e));
        }
      }
    } catch (EOFException ended) {
      channel.close();
    } catch (RuntimeException | IOException e) {
      channel.send(failure(e));
    }
  }

  private static LoadedModel open(JsonNode options) throws IOException {
    List<Path> jars = new ArrayList<>();
    options.path("jars").forEach(jar -> jars.add(Path.of(jar.asText())));
    Serve.addJars(jars);
    SavedModel model = SavedModel.load(Path.of(options.path("folder").asText()));
    if (options.hasNonNull("python")) {
      model = model.trustCode(options.path("python").asText(), 1, PythonSettings.BATCH_JOB_TIMEOUT);
    }
    return LoadedModel.open(model, options.path("device").asText());
  }

  private static ObjectNode failure(Throwable failure) {
    PythonFailure python = PythonFailure.in(failure);
    boolean ours = failure instanceof TensorException || python != null;
    return MessageChannel.newHeader()
        .put(
            "refusal",
            ours ? failure.getMessage() : "The model failed: " + Failures.summary(failure))
        .put("trace", python == null ? "" : python.trace);
  }
}
