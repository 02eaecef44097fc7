package io.sparktensor.spark.internal.ml;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.spark.internal.compat.DriverChannel;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.lang.ref.Cleaner;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;

/**
 * A model that executors fetch from the driver, a piece at a time. A broadcast would put all of it
 * on both heaps, twice. Like a broadcast, it stays available while a plan on the driver refers to
 * it.
 */
final class ShippedModel implements Serializable {
  private static final int PIECE_BYTES = 256 << 10;
  private static final Cleaner CLEANER = Cleaner.create();

  private final String channel;
  private final String digest;

  @SuppressWarnings("FutureReturnValueIgnored") // The reply carries the outcome.
  ShippedModel(SparkContext spark, SavedModel model) {
    Map<String, InputStream> files = model.files();
    files.values().forEach(file -> file.mark(Integer.MAX_VALUE));
    DriverChannel offer =
        new DriverChannel(
            spark,
            (message, reply) ->
                CompletableFuture.supplyAsync(() -> piece(files, message))
                    .whenComplete(
                        (bytes, failure) -> reply.accept(failure == null ? bytes : "" + failure)));
    this.channel = offer.name();
    this.digest = model.digest();
    CLEANER.register(this, offer::close);
  }

  String digest() {
    return digest;
  }

  /** Runs in a task. */
  SavedModel fetch() throws IOException {
    DriverChannel.Sender driver = new DriverChannel.Sender(channel);
    return SavedModel.load("the driver's model", name -> new RemoteFile(driver, name));
  }

  private static byte[] piece(Map<String, InputStream> files, Object[] message) {
    InputStream file = requireNonNull(files.get((String) message[0]));
    synchronized (file) {
      try {
        file.reset();
        file.skipNBytes((Long) message[1]);
        return file.readNBytes(PIECE_BYTES);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }

  private static final class RemoteFile extends InputStream {
    private final DriverChannel.Sender driver;
    private final String name;
    private ByteArrayInputStream piece = new ByteArrayInputStream(new byte[0]);
    private long position;

    RemoteFile(DriverChannel.Sender driver, String name) {
      this.driver = driver;
      this.name = name;
    }

    @Override
    public int read() {
      return current().read();
    }

    @Override
    public int read(byte[] into, int offset, int length) {
      return length == 0 ? 0 : current().read(into, offset, length);
    }

    /** Returns an empty piece only at the end. */
    private ByteArrayInputStream current() {
      if (piece.available() == 0) {
        Object reply = driver.askUntilKilled(TaskContext.get(), name, position);
        if (!(reply instanceof byte[] bytes)) {
          throw new TensorException(
              "The driver cannot read its copy of %s: %s. Load the model again."
                  .formatted(name, reply));
        }
        position += bytes.length;
        piece = new ByteArrayInputStream(bytes);
      }
      return piece;
    }
  }
}
