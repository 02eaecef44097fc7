package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.dataset.Block;
import io.sparktensor.internal.dataset.BlockWriter;
import io.sparktensor.internal.tensor.Heap;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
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

  /** Reads the one buffer of a message. One that is refused is skipped, since Python is sending. */
  byte[] buffer(JsonNode header, String what) throws IOException {
    long size = header.path("sizes").path(0).longValue();
    try {
      Heap.checkCarries(what, size);
      if (size > Shapes.MAX_BYTES) {
        throw Shapes.tooLarge(what + " of " + size + " bytes");
      }
    } catch (TensorException refusal) {
      Channels.newInputStream(socket).skipNBytes(size);
      throw refusal;
    }
    return read((int) size);
  }

  void send(ObjectNode header) throws IOException {
    byte[] json = JSON.writeValueAsBytes(header);
    Channels.newOutputStream(socket)
        .write(
            View.wrap(new byte[Integer.BYTES + json.length]).putInt(json.length).put(json).array());
  }

  void send(ObjectNode header, Block block) throws IOException {
    header.putArray("sizes").add(BlockWriter.sizeOf(block));
    send(header);
    BlockWriter.writeTo(block, Channels.newOutputStream(socket));
  }

  private byte[] read(int length) throws IOException {
    byte[] bytes = new byte[length];
    int done = 0;
    while (done < length) {
      int count = socket.read(ByteBuffer.wrap(bytes, done, Math.min(HEAP_STEP, length - done)));
      if (count < 0) {
        throw new EOFException();
      }
      done += count;
    }
    return bytes;
  }

  @Override
  public void close() throws IOException {
    socket.close();
  }
}
