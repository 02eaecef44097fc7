package io.sparktensor.spark.internal.python;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.net.SocketException;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executor;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

class ControlServerTest {
  @Test
  @Timeout(60)
  void aConnectionThatCannotBeServedIsClosedAndSoIsTheSocket() throws IOException {
    Executor noThreads =
        task -> {
          throw new OutOfMemoryError("unable to create native thread");
        };
    try (ControlServer server = new ControlServer(Map.of(), report -> {}, List::of, noThreads)) {
      UnixDomainSocketAddress address = UnixDomainSocketAddress.of(server.path());
      try (SocketChannel python = SocketChannel.open(address)) {
        assertThat(python.read(ByteBuffer.allocate(1))).isEqualTo(-1);
      }
      assertThatThrownBy(() -> SocketChannel.open(address)).isInstanceOf(SocketException.class);
    }
  }
}
