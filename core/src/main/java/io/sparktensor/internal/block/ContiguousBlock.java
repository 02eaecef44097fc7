package io.sparktensor.internal.block;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.internal.memory.BufferPool;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A block as its bare buffers, for a message to or from Python. Writing and parsing Arrow's framing
 * takes longer than copying a megabyte does. {@code _contiguous.py} is the other side.
 *
 * <p>Each column holds numbers, or tensors that vary in one axis at most, and has no null.
 *
 * @param buffers for each column, its int64 offsets in bytes if an axis varies, and then its data
 */
public record ContiguousBlock(int rows, List<Form> columns, List<ByteBuffer> buffers) {
  /** A column's dtype, and the shape of its rows with ANY for the axis that varies. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  public record Form(DType dtype, int[] shape) {}

  /** Returns views of a block's memory, or null if some column is not of this kind. */
  public static @Nullable ContiguousBlock of(Block block) {
    List<Form> forms = new ArrayList<>();
    List<ByteBuffer> buffers = new ArrayList<>();
    for (BlockColumn column : block.columns()) {
      ColumnLayout layout = column.layout;
      if (column.packed == null || !layout.hasData()) {
        return null;
      }
      forms.add(new Form(requireNonNull(layout.dtype), requireNonNull(layout.shape)));
      if (layout.hasOffsets()) {
        buffers.add(column.offsets.slice(0, (column.rows + 1) * layout.width));
      }
      buffers.add(column.data.slice(0, column.start(column.rows)));
    }
    return new ContiguousBlock(block.rows(), forms, buffers);
  }

  /** Returns a block over the buffers, which takes over the {@code memory} that they lie in. */
  public Block view(BlockSchema schema, BufferPool.Buffer memory) {
    buffers.forEach(buffer -> buffer.order(ByteOrder.LITTLE_ENDIAN));
    Iterator<ByteBuffer> each = buffers.iterator();
    BlockColumn[] viewed = new BlockColumn[columns.size()];
    for (int i = 0; i < viewed.length; i++) {
      ColumnLayout declared = schema.layouts().get(i);
      Form form = columns.get(i);
      ColumnLayout layout =
          declared.isTensor() ? declared.variant(form.dtype(), form.shape()) : declared;
      ByteBuffer offsets = layout.hasOffsets() ? each.next() : BlockColumn.NONE;
      viewed[i] =
          new BlockColumn(layout, rows, BlockColumn.NONE, offsets, each.next(), List.of(), null);
    }
    return new Block(schema, rows, viewed, List.of(memory));
  }
}
