package io.sparktensor.internal.block;

import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.arrow.flatbuf.Buffer;
import org.apache.arrow.flatbuf.FieldNode;
import org.apache.arrow.flatbuf.Footer;
import org.apache.arrow.flatbuf.Message;
import org.apache.arrow.flatbuf.RecordBatch;
import org.apache.arrow.vector.ipc.message.ArrowBlock;
import org.apache.arrow.vector.ipc.message.ArrowFooter;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** Views the bytes of a block file that {@link BlockWriter} wrote, and whose checksum holds. */
public final class BlockFile {
  /** The footer's length, and "ARROW1". */
  private static final int TRAILER = 10;

  /** The continuation token, and the message's length. */
  private static final int MESSAGE_PREFIX = 8;

  private final ByteBuffer file;
  private final List<Field> fields;
  private final RecordBatch batch = new RecordBatch();
  private final int body;
  private int nodes;
  private int buffers;

  public BlockFile(ByteBuffer bytes) {
    file = bytes.duplicate().order(ByteOrder.LITTLE_ENDIAN);
    int end = file.limit() - TRAILER;
    ArrowFooter footer =
        new ArrowFooter(
            Footer.getRootAsFooter(file.slice(end - file.getInt(end), file.getInt(end))));
    fields = footer.getSchema().getFields();
    ArrowBlock only = footer.getRecordBatches().get(0);
    body = (int) only.getOffset() + only.getMetadataLength();
    int message = (int) only.getOffset() + MESSAGE_PREFIX;
    Message.getRootAsMessage(file.slice(message, body - message)).header(batch);
  }

  public long rows() {
    return batch.length();
  }

  public List<Field> fields() {
    return fields;
  }

  /** Returns all fields, metadata columns too, of a file that was written in these layouts. */
  Block viewAll(BlockSchema schema, List<ColumnLayout> layouts) {
    BlockColumn[] columns = new BlockColumn[fields.size()];
    Arrays.setAll(columns, i -> next(layouts.get(i)));
    return new Block(schema, (int) batch.length(), columns, List.of());
  }

  /**
   * Returns the schema's columns, which it finds by name.
   *
   * @param memory the pool's buffer that holds the file, if any. The block takes it over
   */
  public Block view(BlockSchema schema, BufferPool.@Nullable Buffer memory) {
    nodes = 0;
    buffers = 0;
    BlockColumn[] columns = new BlockColumn[schema.columns().size()];
    for (Field field : fields) {
      int index = schema.indexOf(field.getName());
      if (index < 0) {
        next(ColumnLayout.of(field));
      } else {
        columns[index] = next(schema.layouts().get(index).stored(field));
      }
    }
    return new Block(
        schema, (int) batch.length(), columns, memory == null ? List.of() : List.of(memory));
  }

  private BlockColumn next(ColumnLayout layout) {
    FieldNode node = batch.nodes(nodes++);
    int rows = (int) node.length();
    if (layout.field.getType() instanceof ArrowType.Null) {
      ByteBuffer allNull = TensorView.wrap(new byte[(rows + 7) / Byte.SIZE]);
      return new BlockColumn(
          layout, rows, allNull, BlockColumn.NONE, BlockColumn.NONE, List.of(), null);
    }
    ByteBuffer validity = buffer();
    ByteBuffer offsets = layout.hasOffsets() ? buffer() : BlockColumn.NONE;
    ByteBuffer data = layout.hasData() ? buffer() : BlockColumn.NONE;
    List<BlockColumn> children = new ArrayList<>();
    layout.children.forEach(child -> children.add(next(child)));
    return new BlockColumn(layout, rows, validity, offsets, data, children, null);
  }

  private ByteBuffer buffer() {
    Buffer range = batch.buffers(buffers++);
    return file.slice(body + (int) range.offset(), (int) range.length())
        .order(ByteOrder.LITTLE_ENDIAN);
  }
}
