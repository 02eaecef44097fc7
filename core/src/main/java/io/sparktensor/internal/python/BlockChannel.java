package io.sparktensor.internal.python;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockFile;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.BlockWriter;
import io.sparktensor.internal.block.ContiguousBlock;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Carries the blocks of a batch UDF to a Python worker, and its results back. Python has a class of
 * the same name, which describes the messages. Any thread may close it.
 */
public final class BlockChannel implements AutoCloseable {
  // The kinds of message.
  private static final int BLOCK = 0;
  private static final int REQUEST = 1;
  private static final int END = 2;
  private static final int OFFER = 3;
  private static final int SYNC = 4;

  // The lists of a header.
  private static final int KIND = 0;
  private static final int BATCHES = 1;
  private static final int SIZES = 2;
  private static final int FIRST_COLUMN = 3;

  private static final int LEAST_SHARED_BYTES = 64 << 10;
  private static final int ALIGNMENT = 64;

  private final MessageChannel socket;
  private volatile @Nullable SharedWindow window;
  private List<long[]> header = List.of();

  /** What Python has sent. A result must then be read, and a request answered. */
  public enum Message {
    RESULT,
    REQUEST,
    END
  }

  public BlockChannel(MessageChannel socket) {
    this.socket = socket;
  }

  /** Waits for Python. Throws an {@code EOFException} if that has ended. */
  public Message receive() throws IOException {
    while (true) {
      header = readHeader();
      long[] kind = header.get(KIND);
      switch ((int) kind[0]) {
        case BLOCK -> {
          return Message.RESULT;
        }
        case REQUEST -> {
          return Message.REQUEST;
        }
        case END -> {
          return Message.END;
        }
        case OFFER -> {
          Path link = Path.of("/proc/" + kind[1] + "/fd/" + kind[2]);
          window = SharedWindow.open(link, Long.toString(kind[3]));
        }
        case SYNC -> signal();
        default -> throw new IOException("Python has sent a message of the kind " + kind[0]);
      }
    }
  }

  /** Reads the result that {@link #receive} has found, into memory from the pool. */
  public Block result(BlockSchema schema, BufferPool pool) throws IOException {
    long[] sizes = header.get(SIZES);
    long total = 0;
    for (long size : sizes) {
      total = aligned(total) + size;
    }
    if (total > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A result of " + total + " bytes");
    }
    BufferPool.Buffer memory = pool.acquire((int) total);
    List<ByteBuffer> buffers = new ArrayList<>();
    long end = 0;
    for (long size : sizes) {
      buffers.add(memory.bytes().slice((int) aligned(end), (int) size));
      end = aligned(end) + size;
    }
    fill(buffers);
    if (header.size() == FIRST_COLUMN) {
      return new BlockFile(buffers.get(0)).view(schema, memory);
    }
    List<ContiguousBlock.Form> forms = new ArrayList<>();
    for (long[] column : header.subList(FIRST_COLUMN, header.size())) {
      int[] shape = new int[column.length - 1];
      for (int axis = 0; axis < shape.length; axis++) {
        shape[axis] = (int) column[axis + 1];
      }
      forms.add(new ContiguousBlock.Form(Cells.dtypeOf((int) column[0]), shape));
    }
    return new ContiguousBlock((int) header.get(BATCHES)[0], forms, buffers).view(schema, memory);
  }

  /** Answers a request with a block, whose batches have so many rows each. */
  public void send(Block block, long[] batches) throws IOException {
    ContiguousBlock bare = ContiguousBlock.of(block);
    List<ByteBuffer> pieces = bare == null ? BlockWriter.pieces(block) : bare.buffers();
    long[] sizes = new long[pieces.size()];
    for (int i = 0; i < sizes.length; i++) {
      sizes[i] = pieces.get(i).remaining();
    }
    List<long[]> lists = new ArrayList<>();
    lists.add(new long[] {BLOCK, window == null ? 0 : 1});
    lists.add(batches);
    lists.add(bare == null ? new long[] {bytesOf(pieces)} : sizes);
    if (bare != null) {
      for (ContiguousBlock.Form form : bare.columns()) {
        long[] column = new long[1 + form.shape().length];
        column[0] = Cells.codeOf(form.dtype());
        for (int axis = 1; axis < column.length; axis++) {
          column[axis] = form.shape()[axis - 1];
        }
        lists.add(column);
      }
    }
    writeHeader(lists);
    drain(pieces);
  }

  /** Answers a request once the partition has no more rows. */
  public void sendEnd() throws IOException {
    writeHeader(List.of(new long[] {END}));
    socket.flush();
  }

  private List<long[]> readHeader() throws IOException {
    int length = socket.fill(TensorView.wrap(new byte[Integer.BYTES])).getInt();
    LongBuffer words = socket.fill(TensorView.wrap(new byte[length])).asLongBuffer();
    List<long[]> lists = new ArrayList<>();
    while (words.hasRemaining()) {
      long[] list = new long[(int) words.get()];
      words.get(list);
      lists.add(list);
    }
    return lists;
  }

  /** The header waits for the next flush. */
  private void writeHeader(List<long[]> lists) throws IOException {
    int length = 0;
    for (long[] list : lists) {
      length += (1 + list.length) * Long.BYTES;
    }
    ByteBuffer bytes = TensorView.wrap(new byte[Integer.BYTES + length]).putInt(length);
    for (long[] list : lists) {
      bytes.putLong(list.length);
      for (long word : list) {
        bytes.putLong(word);
      }
    }
    socket.write(bytes.flip());
  }

  private void drain(List<ByteBuffer> pieces) throws IOException {
    SharedWindow shared = windowFor(pieces);
    int at = 0;
    for (ByteBuffer piece : pieces) {
      if (shared == null) {
        socket.write(piece);
        continue;
      }
      while (piece.hasRemaining()) {
        if (at == shared.size()) {
          signal();
          awaitSignal();
          at = 0;
        }
        at = shared.put(at, piece);
      }
    }
    if (shared != null) {
      signal();
    }
    socket.flush();
  }

  /** The buffers' positions do not move. */
  private void fill(List<ByteBuffer> buffers) throws IOException {
    SharedWindow shared = windowFor(buffers);
    if (shared != null) {
      awaitSignal();
    }
    int at = 0;
    for (ByteBuffer buffer : buffers) {
      ByteBuffer rest = buffer.duplicate();
      if (shared == null) {
        socket.fill(rest);
        continue;
      }
      while (rest.hasRemaining()) {
        if (at == shared.size()) {
          signal();
          awaitSignal();
          at = 0;
        }
        at = shared.get(at, rest);
      }
    }
  }

  private @Nullable SharedWindow windowFor(List<ByteBuffer> buffers) {
    return bytesOf(buffers) < LEAST_SHARED_BYTES ? null : window;
  }

  private void signal() throws IOException {
    socket.write(ByteBuffer.allocate(1));
    socket.flush();
  }

  private void awaitSignal() throws IOException {
    socket.fill(ByteBuffer.allocate(1));
  }

  private static long bytesOf(List<ByteBuffer> buffers) {
    long bytes = 0;
    for (ByteBuffer buffer : buffers) {
      bytes += buffer.remaining();
    }
    return bytes;
  }

  private static long aligned(long position) {
    return (position + ALIGNMENT - 1) & -ALIGNMENT;
  }

  @Override
  public void close() throws IOException {
    SharedWindow shared = window;
    if (shared != null) {
      shared.close();
    }
    socket.close();
  }
}
