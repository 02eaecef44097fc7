package io.sparktensor.internal.block;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Encodes a block as one array, to send to another JVM of the same job. An exchange sends many
 * small blocks, for which Arrow's own messages would be mostly schema.
 */
public final class BlockBytes {
  private static final int NONE = -1;
  private static final int UNSETTLED = -2;

  private BlockBytes() {}

  public static byte[] encode(Block block) {
    List<ByteBuffer> pieces = pieces(block);
    ByteBuffer bytes = ByteBuffer.allocate(pieces.stream().mapToInt(ByteBuffer::remaining).sum());
    pieces.forEach(bytes::put);
    return bytes.array();
  }

  /** Returns the encoding in pieces: a header, and then the block's own buffers. */
  static List<ByteBuffer> pieces(Block block) {
    IntStream.Builder header = IntStream.builder().add(block.rows());
    List<ByteBuffer> buffers = new ArrayList<>();
    for (BlockColumn node : block.nodes()) {
      ColumnLayout layout = node.layout;
      if (layout.isTensor()) {
        header.add(
            layout.isUnsettled()
                ? UNSETTLED
                : layout.dtype == null ? NONE : Cells.codeOf(layout.dtype));
        header.add(layout.shape == null ? NONE : layout.shape.length);
        Arrays.stream(layout.shape == null ? new int[0] : layout.shape).forEach(header);
        header.add(layout.files == null ? 0 : 1);
      }
      header.add(node.rows);
      for (ByteBuffer buffer : List.of(node.validity, node.offsets, node.data)) {
        header.add(buffer.capacity());
        buffers.add(buffer.duplicate().clear());
      }
    }
    int[] numbers = header.build().toArray();
    int at = (numbers.length + 1) * Integer.BYTES;
    long size = at + buffers.stream().mapToLong(ByteBuffer::capacity).sum();
    if (size > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A row of about " + size + " bytes");
    }
    ByteBuffer head = TensorView.wrap(new byte[at]);
    head.asIntBuffer().put(at).put(numbers);
    buffers.add(0, head);
    return buffers;
  }

  /** Returns a view of the array. */
  public static Block decode(BlockSchema schema, byte[] bytes) {
    return decode(schema, TensorView.wrap(bytes), List.of(), null);
  }

  /** Returns a copy in native memory. */
  public static Block decode(BlockSchema schema, byte[] bytes, BufferPool pool) {
    BufferPool.Buffer copy = pool.acquire(bytes.length);
    return decode(schema, copy.bytes().put(0, bytes), List.of(copy), null);
  }

  /** Takes the files that the block's tensors were left in, if any were. */
  static Block decode(
      BlockSchema schema,
      ByteBuffer bytes,
      List<BufferPool.Buffer> held,
      @Nullable LinkedFiles links) {
    ByteBuffer header = bytes.duplicate().order(ByteOrder.LITTLE_ENDIAN);
    ByteBuffer body = bytes.duplicate().position(header.getInt());
    int rows = header.getInt();
    BlockColumn[] columns = new BlockColumn[schema.layouts().size()];
    Arrays.setAll(columns, i -> column(schema.layouts().get(i), header, body, links));
    return new Block(schema, rows, columns, held);
  }

  private static BlockColumn column(
      ColumnLayout declared, ByteBuffer header, ByteBuffer body, @Nullable LinkedFiles links) {
    ColumnLayout layout = declared;
    if (declared.isTensor()) {
      int code = header.getInt();
      int rank = header.getInt();
      int[] shape = new int[Math.max(rank, 0)];
      Arrays.setAll(shape, axis -> header.getInt());
      if (code != UNSETTLED) {
        layout =
            declared.variant(
                code == NONE ? null : Cells.dtypeOf(code), rank == NONE ? null : shape);
      }
      if (header.getInt() != 0) {
        layout = layout.linked(requireNonNull(links));
      }
    }
    int rows = header.getInt();
    ByteBuffer validity = take(body, header.getInt());
    ByteBuffer offsets = take(body, header.getInt());
    ByteBuffer data = take(body, header.getInt());
    List<BlockColumn> children = new ArrayList<>();
    layout.children.forEach(child -> children.add(column(child, header, body, links)));
    return new BlockColumn(layout, rows, validity, offsets, data, children, null);
  }

  private static ByteBuffer take(ByteBuffer body, int length) {
    body.position(body.position() + length);
    return body.slice(body.position() - length, length).order(ByteOrder.LITTLE_ENDIAN);
  }
}
