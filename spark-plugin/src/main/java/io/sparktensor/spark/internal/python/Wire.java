package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockFile;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.BlockWriter;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.util.List;

/**
 * One connection to Python, as {@code _wire.py} reads it. A message is the length of a JSON header,
 * the header, and the buffers whose sizes it lists.
 */
final class Wire implements AutoCloseable {
  private static final ObjectMapper JSON = new ObjectMapper();

  /** A channel copies a heap buffer into a direct one of its full size. */
  private static final int HEAP_STEP = 1 << 20;

  private final ByteBuffer pending = ByteBuffer.allocate(64 << 10);
  private final SocketChannel socket;

  Wire(SocketChannel socket) {
    this.socket = socket;
  }

  JsonNode receive() throws IOException {
    return JSON.readTree(read(TensorView.wrap(read(Integer.BYTES)).getInt()));
  }

  /** Reads the one buffer of a message. One that is refused is skipped, since Python is sending. */
  byte[] buffer(JsonNode header, String what) throws IOException {
    long size = header.path("sizes").path(0).longValue();
    try {
      HeapGuard.checkCarries(what, size);
      if (size > Shapes.MAX_BYTES) {
        throw Shapes.tooLarge(what + " of " + size + " bytes");
      }
    } catch (TensorException refusal) {
      Channels.newInputStream(socket).skipNBytes(size);
      throw refusal;
    }
    return read((int) size);
  }

  /** Reads the one buffer of a message as a block. */
  Block block(JsonNode header, BlockSchema schema, BufferPool pool) throws IOException {
    long size = header.path("sizes").path(0).longValue();
    if (size > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A result of " + size + " bytes");
    }
    BufferPool.Buffer memory = pool.acquire((int) size);
    ByteBuffer bytes = memory.bytes().slice(0, (int) size);
    while (bytes.hasRemaining()) {
      if (socket.read(bytes) < 0) {
        throw new EOFException();
      }
    }
    return new BlockFile(bytes.flip()).view(schema, memory);
  }

  void send(ObjectNode header) throws IOException {
    send(header, List.of());
  }

  void send(ObjectNode header, Block block) throws IOException {
    List<ByteBuffer> pieces = BlockWriter.pieces(block);
    header.putArray("sizes").add(pieces.stream().mapToLong(ByteBuffer::remaining).sum());
    send(header, pieces);
  }

  private void send(ObjectNode header, List<ByteBuffer> pieces) throws IOException {
    byte[] json = JSON.writeValueAsBytes(header);
    write(TensorView.wrap(new byte[Integer.BYTES]).putInt(0, json.length));
    write(ByteBuffer.wrap(json));
    for (ByteBuffer piece : pieces) {
      write(piece);
    }
    flush();
  }

  /** Small pieces go together, and large ones from where they lie, unless that is the heap. */
  private void write(ByteBuffer bytes) throws IOException {
    if (bytes.isDirect() && bytes.remaining() > pending.remaining()) {
      flush();
      drain(bytes);
    }
    while (bytes.hasRemaining()) {
      int count = Math.min(bytes.remaining(), pending.remaining());
      pending.put(bytes.slice(bytes.position(), count));
      bytes.position(bytes.position() + count);
      if (!pending.hasRemaining()) {
        flush();
      }
    }
  }

  private void flush() throws IOException {
    drain(pending.flip());
    pending.clear();
  }

  private void drain(ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      socket.write(bytes);
    }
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
