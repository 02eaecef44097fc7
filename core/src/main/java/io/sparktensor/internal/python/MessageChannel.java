package io.sparktensor.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockWriter;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.nio.channels.Channels;
import java.util.ArrayList;
import java.util.List;

/**
 * Frames the messages to and from one Python process, on a Unix socket or a pair of pipes. Python
 * has a class of the same name.
 *
 * <p>A message is the length of a JSON header as a little-endian int32, the header, and then the
 * buffers whose lengths the header lists under "sizes". Receiving throws {@link EOFException} if
 * the other side has ended.
 */
public final class MessageChannel implements AutoCloseable {
  static final ObjectMapper JSON = new ObjectMapper();

  /** The JDK copies a heap buffer to native memory whole, so large ones go in parts. */
  private static final int MAX_HEAP_BYTES = 1 << 20;

  /** Collects small pieces, so that they take one system call together. */
  private final ByteBuffer pending = ByteBuffer.allocate(64 << 10);

  private final ByteChannel channel;

  /** A message whose buffers are on the heap. */
  public record Message(ObjectNode header, List<byte[]> buffers) {}

  public MessageChannel(ByteChannel channel) {
    this.channel = channel;
  }

  /** Pipes carry only buffers on the heap, and so no blocks. */
  public static MessageChannel overPipes(InputStream in, OutputStream out) {
    return new MessageChannel(new Pipes(in, out));
  }

  public static ObjectNode newHeader() {
    return JSON.createObjectNode();
  }

  public Message receive() throws IOException {
    ObjectNode header = receiveHeader();
    List<byte[]> buffers = new ArrayList<>();
    for (JsonNode size : header.path("sizes")) {
      buffers.add(read(size.longValue()));
    }
    return new Message(header, buffers);
  }

  /** Leaves any buffer unread, for {@link #receiveBytes}. */
  public ObjectNode receiveHeader() throws IOException {
    return JSON.readValue(read(TensorView.wrap(read(Integer.BYTES)).getInt()), ObjectNode.class);
  }

  /** Reads a message's one buffer. If that is too large, it is skipped so that Python can go on. */
  public byte[] receiveBytes(JsonNode header, String what) throws IOException {
    long size = header.path("sizes").path(0).longValue();
    try {
      HeapGuard.checkCarries(what, size);
      if (size > Shapes.MAX_BYTES) {
        throw Shapes.tooLarge(what + " of " + size + " bytes");
      }
    } catch (TensorException refusal) {
      Channels.newInputStream(channel).skipNBytes(size);
      throw refusal;
    }
    return read(size);
  }

  public void send(ObjectNode header) throws IOException {
    write(header, List.of());
  }

  public void send(Message message) throws IOException {
    ArrayNode sizes = message.header().putArray("sizes");
    message.buffers().forEach(buffer -> sizes.add(buffer.length));
    write(message.header(), message.buffers().stream().map(ByteBuffer::wrap).toList());
  }

  /** Sends a block file as the message's one buffer. */
  public void send(ObjectNode header, Block block) throws IOException {
    List<ByteBuffer> pieces = BlockWriter.pieces(block);
    header.putArray("sizes").add(pieces.stream().mapToLong(ByteBuffer::remaining).sum());
    write(header, pieces);
  }

  private void write(ObjectNode header, List<ByteBuffer> pieces) throws IOException {
    byte[] json = JSON.writeValueAsBytes(header);
    write(TensorView.wrap(new byte[Integer.BYTES]).putInt(0, json.length));
    write(ByteBuffer.wrap(json));
    for (ByteBuffer piece : pieces) {
      write(piece);
    }
    flush();
  }

  /** Writes bare bytes. Small pieces wait for the next {@link #flush}. */
  void write(ByteBuffer piece) throws IOException {
    if (piece.remaining() > pending.remaining()) {
      flush();
    }
    if (piece.remaining() > pending.remaining()) {
      drain(piece);
    } else {
      pending.put(piece);
    }
  }

  void flush() throws IOException {
    drain(pending.flip());
    pending.clear();
  }

  private void drain(ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      bytes.position(bytes.position() + channel.write(nextPart(bytes)));
    }
  }

  private byte[] read(long size) throws IOException {
    if (size < 0 || size > Shapes.MAX_BYTES) {
      throw new IOException("a column of " + size + " bytes is over the limit");
    }
    return fill(ByteBuffer.wrap(TensorView.allocate(DType.UINT8, (int) size).buffer().array()))
        .array();
  }

  /** Reads bare bytes, and returns the buffer flipped. */
  ByteBuffer fill(ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      int count = channel.read(nextPart(bytes));
      if (count < 0) {
        throw new EOFException();
      }
      bytes.position(bytes.position() + count);
    }
    return bytes.flip();
  }

  private static ByteBuffer nextPart(ByteBuffer bytes) {
    int length = bytes.isDirect() ? bytes.remaining() : Math.min(bytes.remaining(), MAX_HEAP_BYTES);
    return bytes.slice(bytes.position(), length);
  }

  @Override
  public void close() throws IOException {
    channel.close();
  }

  /** The JDK's adapters would copy every byte again, and close the pipes on an interrupt. */
  private record Pipes(InputStream in, OutputStream out) implements ByteChannel {
    @Override
    public int read(ByteBuffer into) throws IOException {
      int count = in.read(into.array(), into.arrayOffset() + into.position(), into.remaining());
      into.position(into.position() + Math.max(0, count));
      return count;
    }

    @Override
    public int write(ByteBuffer from) throws IOException {
      int count = from.remaining();
      out.write(from.array(), from.arrayOffset() + from.position(), count);
      out.flush();
      from.position(from.limit());
      return count;
    }

    @Override
    public boolean isOpen() {
      return true;
    }

    @Override
    public void close() throws IOException {
      out.close();
    }
  }
}
