package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.internal.tensor.View;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;

/**
 * One connection to Python, as {@code _wire.py} reads it. A message is the length of a JSON header,
 * the header, and the buffers whose sizes it lists.
 */
final class Wire implements AutoCloseable {
  private static final ObjectMapper JSON = new ObjectMapper();

  /** A channel copies a heap buffer into a direct one of its full size. */
  private static final int HEAP_STEP = 1 << 20;

  private final SocketChannel socket;

  Wire(SocketChannel socket) {
    this.socket = socket;
  }

  JsonNode receive() throws IOException {
    return JSON.readTree(read(View.wrap(read(Integer.BYTES)).getInt()));
  }

  void send(ObjectNode header) throws IOException {
    byte[] json = JSON.writeValueAsBytes(header);
    write(View.wrap(new byte[Integer.BYTES + json.length]).putInt(json.length).put(json).flip());
  }

  void send(ObjectNode header, byte[] block) throws IOException {
    header.putArray("sizes").add(block.length);
    send(header);
    write(ByteBuffer.wrap(block));
  }

  private void write(ByteBuffer bytes) throws IOException {
    int end = bytes.limit();
    while (bytes.position() < end) {
      socket.write(bytes.limit(bytes.position() + Math.min(HEAP_STEP, end - bytes.position())));
    }
  }

  private byte[] read(int length) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(length);
    while (bytes.hasRemaining()) {
      if (socket.read(bytes) < 0) {
        throw new EOFException();
      }
    }
    return bytes.array();
  }

  @Override
  public void close() throws IOException {
    socket.close();
  }
}
