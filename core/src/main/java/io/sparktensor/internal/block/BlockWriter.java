package io.sparktensor.internal.block;

import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.apache.arrow.vector.ipc.message.ArrowBuffer;
import org.apache.arrow.vector.ipc.message.ArrowFieldNode;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * Writes small blocks as one large one: an uncompressed Arrow IPC file with one record batch.
 *
 * <p>Arrow wants each buffer in one piece, and the sizes are not known before the end. So each gets
 * a region, in proportion to the first block's, and is written there as the rows come. What stays
 * unused is a hole in the file, which takes no disk.
 */
public final class BlockWriter {
  private static final int ALIGNMENT = 64;

  /** Large data starts on a page, so that rows lie alike in all blocks, for Python's gather. */
  private static final int PAGE = 4096;

  private static final int WRITE_STEP = 256 << 10;

  // The regions of each node.
  private static final int VALIDITY = 0;
  private static final int OFFSETS = 1;
  private static final int DATA = 2;
  private static final int REGIONS = 3;

  /** Writes a buffer's remaining bytes at a position. Bytes that are never written are zeros. */
  interface Target {
    void write(ByteBuffer bytes, long position) throws IOException;
  }

  final List<ColumnLayout> layouts;
  private final List<Node> nodes = new ArrayList<>();
  private final long bodyStart;
  private final long bodyEnd;
  private int rows;

  private static final class Node {
    final ColumnLayout layout;
    final long[] starts = new long[REGIONS + 1];
    final BitSet nulls = new BitSet();
    int rows;

    /** The bytes of its data or, for a list, the rows of its child. */
    int end;

    Node(ColumnLayout layout) {
      this.layout = layout;
    }

    /** Returns the bytes of each region after adding {@code moreRows} and {@code moreData}. */
    long[] sizes(long moreRows, long moreData) {
      long count = rows + moreRows;
      return new long[] {
        (count + 7) / Byte.SIZE,
        layout.hasOffsets() ? (count + 1) * layout.width : 0,
        layout.hasData() ? end + moreData : 0
      };
    }
  }

  /** Makes room for about {@code capacity} bytes or, with 0, for just the first block. */
  BlockWriter(Block first, long capacity) throws IOException {

    layouts = first.columns().stream().map(column -> column.layout).toList();
    List<long[]> sizes = new ArrayList<>();
    for (BlockColumn column : first.nodes()) {
      nodes.add(new Node(column.layout));
      sizes.add(nodes.get(sizes.size()).sizes(column.rows, column.data.capacity()));
    }
    long total = sizes.stream().flatMapToLong(Arrays::stream).sum();
    double scale = Math.max(1, (double) capacity / (double) total);
    // For columns that turn out to need more than their share.
    long spare = total >= capacity ? 0 : capacity / 2 / (REGIONS * (long) nodes.size());
    bodyStart = framing(0).head().remaining();
    long at = aligned(bodyStart);
    for (int i = 0; i < nodes.size(); i++) {
      for (int region = 0; region < REGIONS; region++) {
        at = region == DATA && sizes.get(i)[DATA] >= 16 * PAGE ? (at + PAGE - 1) & -PAGE : at;
        nodes.get(i).starts[region] = at;
        at = aligned(at + (long) Math.ceil((double) sizes.get(i)[region] * scale) + spare);
      }
      nodes.get(i).starts[REGIONS] = at;
    }
    bodyEnd = at;
    // The footer is no larger than the head.
    if (bodyEnd + bodyStart > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A row of about " + total + " bytes");
    }
  }

  /** Returns the size that a block has as a whole file. */
  public static long sizeOf(Block block) throws IOException {
    return new BlockWriter(block, 0).finish((bytes, position) -> {});
  }

  /** Returns a whole file in pieces, of which the large ones are the block's own memory. */
  public static List<ByteBuffer> pieces(Block block) throws IOException {
    BlockWriter writer = new BlockWriter(block, 0);
    TreeMap<Long, ByteBuffer> parts = new TreeMap<>();
    Target target =
        (bytes, at) -> {
          if (bytes.hasRemaining()) {
            parts.put(at, bytes);
          }
        };
    writer.append(block, target);
    writer.finish(target);
    List<ByteBuffer> pieces = new ArrayList<>();
    long size = 0;
    for (Map.Entry<Long, ByteBuffer> part : parts.entrySet()) {
      pieces.add(ByteBuffer.allocate((int) (part.getKey() - size)));
      pieces.add(part.getValue());
      size = part.getKey() + part.getValue().remaining();
    }
    return pieces;
  }

  /** Writes a block as a whole file, from its start to its end, and returns the size. */
  public static long writeTo(Block block, OutputStream out) throws IOException {
    byte[] step = new byte[WRITE_STEP];
    long size = 0;
    for (ByteBuffer bytes : pieces(block)) {
      size += bytes.remaining();
      while (bytes.hasRemaining()) {
        int count = Math.min(step.length, bytes.remaining());
        bytes.get(step, 0, count);
        out.write(step, 0, count);
      }
    }
    return size;
  }

  boolean hasRoomFor(Block block) {
    if (!block.columns().stream().map(column -> column.layout).toList().equals(layouts)) {
      return false;
    }
    Iterator<Node> each = nodes.iterator();
    for (BlockColumn column : block.nodes()) {
      Node node = each.next();
      long[] sizes = node.sizes(column.rows, column.data.capacity());
      if ((long) node.rows + column.rows > Shapes.MAX_BYTES
          || IntStream.range(0, REGIONS)
              .anyMatch(i -> sizes[i] > node.starts[i + 1] - node.starts[i])) {
        return false;
      }
    }
    return true;
  }

  void append(Block block, Target target) throws IOException {
    Iterator<Node> each = nodes.iterator();
    for (BlockColumn column : block.nodes()) {
      Node node = each.next();
      int width = node.layout.width;
      for (int row = 0; column.hasNulls() && row < column.rows; row++) {
        node.nulls.set(node.rows + row, column.isNull(row));
      }
      if (node.layout.hasOffsets()) {
        ByteBuffer ends = TensorView.wrap(new byte[column.rows * width]);
        for (int row = 0; row < column.rows; row++) {
          ends.putInt(row * width, node.end + column.start(row + 1));
        }
        target.write(ends, node.starts[OFFSETS] + (node.rows + 1L) * width);
      }
      target.write(column.data.duplicate(), node.starts[DATA] + node.end);
      node.rows += column.rows;
      node.end += column.start(column.rows);
    }
    rows += block.rows();
  }

  /** Completes the file, and returns its size. */
  long finish(Target target) throws IOException {
    for (Node node : nodes) {
      target.write(BlockColumn.validity(node.nulls, node.rows).duplicate(), node.starts[VALIDITY]);
    }
    BlockFraming framing = framing(bodyEnd - bodyStart);
    long size = bodyEnd + framing.tail().remaining();
    target.write(framing.head(), 0);
    target.write(framing.tail(), bodyEnd);
    return size;
  }

  private BlockFraming framing(long bodyBytes) throws IOException {
    List<ArrowFieldNode> counts = new ArrayList<>();
    List<ArrowBuffer> buffers = new ArrayList<>();
    for (Node node : nodes) {
      counts.add(new ArrowFieldNode(node.rows, node.nulls.cardinality()));
      long[] sizes = node.sizes(0, 0);
      sizes[VALIDITY] = node.nulls.isEmpty() ? 0 : sizes[VALIDITY];
      boolean[] has = {true, node.layout.hasOffsets(), node.layout.hasData()};
      for (int i = 0;
          i < REGIONS && !(node.layout.field.getType() instanceof ArrowType.Null);
          i++) {
        if (has[i]) {
          buffers.add(new ArrowBuffer(node.starts[i] - bodyStart, sizes[i]));
        }
      }
    }
    Schema fields = new Schema(layouts.stream().map(layout -> layout.field).toList());
    return BlockFraming.of(fields, rows, counts, buffers, bodyBytes);
  }

  private static long aligned(long position) {
    return (position + ALIGNMENT - 1) & -ALIGNMENT;
  }
}
