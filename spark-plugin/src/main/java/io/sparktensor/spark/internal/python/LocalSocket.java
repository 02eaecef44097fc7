package io.sparktensor.spark.internal.python;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.python.MessageChannel;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** A Unix socket for Python, in a folder that only this user can enter. */
final class LocalSocket implements AutoCloseable {
  /** A socket's path has room for about 100 bytes, and YARN's temporary folders take more. */
  private static final int LONGEST_PARENT = 55;

  private final Path path;
  private final ServerSocketChannel listener;

  LocalSocket() {
    try {
      String temporary = System.getProperty("java.io.tmpdir");
      Path parent =
          Path.of(temporary.length() > LONGEST_PARENT ? "/tmp" : temporary).toAbsolutePath();
      path = Files.createTempDirectory(parent, "spark-tensor").resolve("s");
      listener =
          ServerSocketChannel.open(StandardProtocolFamily.UNIX)
              .bind(UnixDomainSocketAddress.of(path));
    } catch (IOException e) {
      throw new TensorException(
          "Cannot open a Unix socket for Python: "
              + e
              + ". Point java.io.tmpdir at a local folder.",
          e);
    }
  }

  String path() {
    return path.toString();
  }

  MessageChannel accept() throws IOException {
    return new MessageChannel(listener.accept());
  }

  /** Connections that were accepted stay open. */
  @Override
  public void close() {
    Failures.closeAll(
        List.<AutoCloseable>of(
            listener,
            () -> Files.deleteIfExists(path),
            () -> Files.deleteIfExists(path.getParent())));
  }
}
