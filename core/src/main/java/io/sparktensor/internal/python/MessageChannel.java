package io.sparktensor.internal.python;

import static java.util.Objects.requireNonNull;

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
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Frames the messages to and from one Python process, on a Unix socket or a pair of pipes. Python
 * has a class of the same name.
 *
 * <p>A message is the length of a JSON header as a little-endian int32, the header, and then the
 * buffers whose lengths the header lists under "sizes". If the header has "shared", they go through
 * a {@link SharedWindow} instead. A byte on the socket then says each time that the window is
 * filled, and a byte in reply that it has been read. Receiving throws {@link EOFException} if the
 * other side has ended.
 */
public final class MessageChannel implements AutoCloseable {
  static final ObjectMapper JSON = new ObjectMapper();

  /** The JDK copies a heap buffer to native memory whole, so large ones go in parts. */
  private static final int MAX_HEAP_BYTES = 1 << 20;

  /** Collects small pieces, so that they take one system call together. */
  private final ByteBuffer pending = ByteBuffer.allocate(64 << 10);

  private final ByteChannel channel;
  private volatile @Nullable SharedWindow window;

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

  /** Leaves any buffer unread, for {@link #receiveBytes} or {@link #receiveInto}. */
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

  /** Fills one buffer for each of the header's sizes. Their positions do not move. */
  void receiveInto(JsonNode header, List<ByteBuffer> buffers) throws IOException {
    if (!header.has("shared")) {
      for (ByteBuffer buffer : buffers) {
        fill(buffer.duplicate());
      }
      return;
    }
    SharedWindow shared = requireNonNull(window);
    int at = 0;
    for (ByteBuffer buffer : buffers) {
      ByteBuffer rest = buffer.duplicate();
      while (rest.hasRemaining()) {
        if (at == 0) {
          awaitSignal();
        }
        at = shared.get(at, rest) % shared.size();
        if (at == 0) {
          signal();
        }
      }
    }
    if (at > 0) {
      signal();
    }
  }

  /** Answers Python's offer of a window. After that, only {@link BlockMessages} may receive. */
  public void share(JsonNode offer) throws IOException {
    SharedWindow opened =
        SharedWindow.open(Path.of(offer.path("link").asText()), offer.path("token").asText());
    window = opened;
    send(newHeader().put("opened", opened != null));
  }

  public void send(ObjectNode header) throws IOException {
    write(header, List.of());
  }

  public void send(Message message) throws IOException {
    send(message.header(), message.buffers().stream().map(ByteBuffer::wrap).toList());
  }

  void send(ObjectNode header, List<ByteBuffer> buffers) throws IOException {
    ArrayNode sizes = header.putArray("sizes");
    buffers.forEach(buffer -> sizes.add(buffer.remaining()));
    write(header, buffers);
  }

  /** Sends a block file as the message's one buffer. */
  public void send(ObjectNode header, Block block) throws IOException {
    List<ByteBuffer> pieces = BlockWriter.pieces(block);
    header.putArray("sizes").add(pieces.stream().mapToLong(ByteBuffer::remaining).sum());
    write(header, pieces);
  }

  private void write(ObjectNode header, List<ByteBuffer> pieces) throws IOException {
    SharedWindow shared =
        pieces.stream().mapToLong(ByteBuffer::remaining).sum() < pending.capacity() ? null : window;
    byte[] json = JSON.writeValueAsBytes(shared == null ? header : header.put("shared", true));
    write(TensorView.wrap(new byte[Integer.BYTES]).putInt(0, json.length));
    write(ByteBuffer.wrap(json));
    if (shared != null) {
      writeThrough(shared, pieces);
      return;
    }
    for (ByteBuffer piece : pieces) {
      write(piece);
    }
    flush();
  }

  private void writeThrough(SharedWindow shared, List<ByteBuffer> pieces) throws IOException {
    int at = 0;
    for (ByteBuffer piece : pieces) {
      while (piece.hasRemaining()) {
        at = shared.put(at, piece) % shared.size();
        if (at == 0) {
          signal();
          awaitSignal();
        }
      }
    }
    if (at > 0) {
      signal();
      awaitSignal();
    }
  }

  private void signal() throws IOException {
    write(ByteBuffer.allocate(1));
    flush();
  }

  private void awaitSignal() throws IOException {
    fill(ByteBuffer.allocate(1));
  }

  private void write(ByteBuffer piece) throws IOException {
    if (piece.remaining() > pending.remaining()) {
      flush();
    }
    if (piece.remaining() > pending.remaining()) {
      drain(piece);
    } else {
      pending.put(piece);
    }
  }

  private void flush() throws IOException {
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

  private ByteBuffer fill(ByteBuffer bytes) throws IOException {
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
    SharedWindow shared = window;
    if (shared != null) {
      shared.close();
    }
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
