package io.sparktensor.internal.block;

import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Appends rows to one column of a block, or to a child of one. */
public final class ColumnBuilder {
  private static final ByteBuffer ZEROS = ByteBuffer.allocate(4096);

  /** A null takes a fixed row's bytes, so a column of wider rows switches to offsets for it. */
  private static final int WIDEST_NULL = 256;

  private final BlockMemory memory;
  private final BlockMemory.Bytes offsets;
  private final BlockMemory.Bytes data;
  private final BitSet nulls = new BitSet();
  private final RowPointer pointer = new RowPointer();
  private ColumnLayout layout;
  private List<ColumnBuilder> children;
  private ByteBuffer wrapped = BlockColumn.NONE;
  private @Nullable CellRun run;
  private int rows;

  ColumnBuilder(ColumnLayout layout, BlockMemory memory) {
    this.memory = memory;
    this.run = CellRun.of(layout);
    this.offsets = memory.new Bytes();
    this.data = memory.new Bytes();
    this.layout = layout;
    this.children = childrenOf(layout, memory);
  }

  private static List<ColumnBuilder> childrenOf(ColumnLayout layout, BlockMemory memory) {
    return layout.children.stream().map(child -> new ColumnBuilder(child, memory)).toList();
  }

  ColumnLayout layout() {
    return layout;
  }

  public ColumnBuilder child(int index) {
    return children.get(index);
  }

  /** Gives an estimate of the bytes of all values, so that a large buffer is not copied to grow. */
  public void expect(long bytes) {
    data.expected = Math.max(data.expected, bytes);
  }

  public void addNull() {
    if (layout.files != null) {
      widen(layout.copied());
    }
    if (layout.isTensor() && layout.width > WIDEST_NULL) {
      widen(layout.withOffsets());
    }
    nulls.set(rows);
    addEmpty();
  }

  private void addEmpty() {
    if (layout.kind == ColumnLayout.Kind.FIXED) {
      for (int left = layout.width; left > 0; left -= ZEROS.capacity()) {
        data.put(ZEROS, 0, Math.min(left, ZEROS.capacity()));
      }
    } else if (layout.kind == ColumnLayout.Kind.STRUCT) {
      for (ColumnBuilder child : children) {
        child.nulls.set(child.rows, child.layout.field.isNullable());
        child.addEmpty();
      }
    }
    endRow();
  }

  /** Ends a list or a struct, whose children have been given its contents. */
  public void endRow() {
    if (layout.hasOffsets()) {
      addOffset(layout.hasData() ? data.size : child(0).rows);
    }
    rows++;
  }

  /** Ends a list in advance, at the point where its child will have so many more items. */
  public void endListAfter(int items) {
    addOffset(child(0).rows + items);
    rows++;
  }

  /** Adds a value of up to eight bytes. */
  public void addBits(long bits) {
    data.put(bits, layout.width);
    rows++;
  }

  /** Writes fixed values straight into the column. */
  public interface Filler<E extends Exception> {
    void fill(ByteBuffer target, int at, int count) throws E;
  }

  public <E extends Exception> void addValues(int count, Filler<E> filler) throws E {
    int at = data.extend((long) count * layout.width);
    filler.fill(data.buffer, at, count);
    rows += count;
  }

  /** Adds a 128-bit decimal, as the two halves of its unscaled value. */
  public void addDecimal(long low, long high) {
    addValues(1, (out, at, one) -> out.putLong(at, low).putLong(at + Long.BYTES, high));
  }

  /** Makes null a fixed value that was added as zeros, counting back from the end. */
  public void nullify(int back) {
    nulls.set(rows - back);
  }

  /** Adds a whole array as one value, or a null. */
  public void addBytes(byte @Nullable [] value) {
    if (value == null) {
      addNull();
    } else {
      addBytes(value, 0, value.length);
    }
  }

  /** Adds a string, bytes, a wide fixed value, or a cell, whose header is checked and left out. */
  @SuppressWarnings("ByteBufferBackingArray") // It wraps whole arrays.
  public void addBytes(byte[] bytes, int from, int length) {
    if (wrapped.array() != bytes) {
      wrapped = TensorView.wrap(bytes);
    }
    if (layout.isTensor()) {
      Cells.locate(wrapped, from, length, pointer);
      addTensor(pointer);
    } else {
      data.put(wrapped, from, length);
      endRow();
    }
  }

  /**
   * Adds up to {@code most} cells from the buffer's position, each after its length, and advances
   * the position. Returns how many it added: it stops at a cell that needs {@link #addBytes}.
   */
  public int addCells(ByteBuffer cells, int most) {
    CellRun alike = layout.files == null ? run : null;
    int at = cells.position();
    int count = 0;
    for (; alike != null && count < most; count++) {
      int bytes = alike.elementBytes(cells, at);
      if (bytes < 0) {
        break;
      }
      at += Integer.BYTES + alike.headerBytes();
      data.put(cells, at, bytes);
      at += bytes;
      if (layout.kind == ColumnLayout.Kind.BYTES) {
        addOffset(data.size);
      }
    }
    rows += count;
    cells.position(at);
    return count;
  }

  /**
   * Does what {@link #addCells} does, but leaves them in their file if the column has only such
   * rows.
   *
   * @param start where in the file the buffer starts
   */
  public int linkCells(ByteBuffer cells, int most, LinkedFiles.Link file, long start) {
    int at = cells.position();
    if (rows == 0 && layout.isUnsettled()) {
      settleOnLinks(cells, file.owner());
    }
    CellRun alike = run;
    if (alike == null || layout.files == null) {
      return addCells(cells, most);
    }
    int count = 0;
    for (; count < most && alike.elementBytes(cells, at) >= 0; count++) {
      at += Integer.BYTES + alike.headerBytes();
      data.put(file.placeOf(start + at), Long.BYTES);
      at += layout.rowBytes;
    }
    addedRows(count);
    cells.position(at);
    return count;
  }

  /** Takes the first cell's dtype and shape for all. A damaged length is left for its reader. */
  private void settleOnLinks(ByteBuffer cells, LinkedFiles files) {
    int length = cells.remaining() < Integer.BYTES ? -1 : cells.getInt(cells.position());
    if (length >= 0 && length <= cells.remaining() - Integer.BYTES) {
      Cells.locate(cells, cells.position() + Integer.BYTES, length, pointer);
      ColumnLayout copied = layout.widened(pointer);
      if (copied.kind == ColumnLayout.Kind.FIXED && copied.width >= LinkedFiles.LEAST_ROW_BYTES) {
        widen(copied.linked(files));
      }
    }
  }

  /** Linked rows count in full, so that a block is no larger if they must be copied after all. */
  private void addedRows(int count) {
    rows += count;
    memory.used += (long) count * (layout.rowBytes - layout.width);
  }

  public void addTensor(@Nullable TensorView row) {
    if (row == null) {
      addNull();
    } else {
      pointer.point(row);
      addTensor(pointer);
    }
  }

  public void addTensor(RowPointer row) {
    if (!layout.holds(row)) {
      widen(layout.widened(row));
    }
    int bytes = row.size * row.dtype.bytes();
    if (layout.kind == ColumnLayout.Kind.STRUCT) {
      child(BlockColumn.DATA).data.put(row.buffer, row.offset, bytes);
      child(BlockColumn.DATA).endRow();
      for (int axis = 0; axis < row.rank; axis++) {
        child(BlockColumn.SHAPES).child(0).addBits(row.dims[axis]);
      }
      child(BlockColumn.SHAPES).endRow();
      if (layout.dtype == null) {
        child(BlockColumn.DTYPES).addBits(Cells.codeOf(row.dtype));
      }
    } else {
      data.put(row.buffer, row.offset, bytes);
    }
    endRow();
  }

  /** Copies the rows so far into a wider layout. A column widens only a few times. */
  private void widen(ColumnLayout wider) {
    List<BufferPool.Buffer> held = new ArrayList<>();
    BlockColumn before = finish(held);
    layout = wider;
    run = CellRun.of(wider);
    children = childrenOf(wider, memory);
    addEach(before, 0, before.rows, new RowPointer());
    held.forEach(BufferPool.Buffer::release);
  }

  /** Adds neighbouring rows of the same column of another block. */
  void add(BlockColumn source, int from, int to) {
    if (rows == 0 && layout.isUnsettled() && !source.layout.isUnsettled()) {
      widen(memory.copiesLinkedRows ? source.layout.copied() : source.layout);
    }
    if (source.layout != layout) {
      addEach(source, from, to, pointer);
      return;
    }
    for (int row = from; source.hasNulls() && row < to; row++) {
      nulls.set(rows + row - from, source.isNull(row));
    }
    int start = source.start(from);
    int end = source.start(to);
    if (layout.hasOffsets()) {
      int shift = (layout.hasData() ? data.size : child(0).rows) - start;
      for (int row = from + 1; row <= to; row++) {
        addOffset(source.start(row) + shift);
      }
    }
    switch (layout.kind) {
      case FIXED, BYTES -> data.put(source.data, start, end - start);
      case LIST -> child(0).add(source.child(0), start, end);
      case STRUCT -> {
        for (int i = 0; i < children.size(); i++) {
          child(i).add(source.child(i), from, to);
        }
      }
    }
    addedRows(to - from);
  }

  /** Adds the rows that {@code list} has from one index up to another. */
  void add(BlockColumn source, int[] list, int from, int to, ScatteredValues scattered) {
    if (source.layout.files != null && source.layout.copied() == layout) {
      int at = data.extend((long) (to - from) * layout.width);
      scattered.copyLinked(source, list, from, to, data.buffer, at);
      addedRows(to - from);
      return;
    }
    if (source.layout != layout || !layout.hasData()) {
      for (int i = from; i < to; i++) {
        add(source, list[i], list[i] + 1);
      }
      return;
    }
    for (int i = from; source.hasNulls() && i < to; i++) {
      nulls.set(rows + i - from, source.isNull(list[i]));
    }
    int at = data.extend(scattered.find(source, list, from, to));
    scattered.copy(source, data.buffer, at);
    if (layout.hasOffsets()) {
      if (offsets.size == 0) {
        offsets.put(0, layout.width);
      }
      int first = offsets.extend((long) (to - from) * layout.width);
      scattered.putEnds(offsets.buffer, first, layout.width, at);
    }
    addedRows(to - from);
  }

  private void addEach(BlockColumn tensors, int from, int to, RowPointer row) {
    for (int i = from; i < to; i++) {
      if (tensors.isNull(i)) {
        addNull();
      } else {
        tensors.locate(i, row);
        addTensor(row);
      }
    }
  }

  private void addOffset(int end) {
    if (offsets.size == 0) {
      offsets.put(0, layout.width);
    }
    offsets.put(end, layout.width);
  }

  /** Returns the rows so far, and starts anew in the same layout. */
  BlockColumn finish(List<BufferPool.Buffer> held) {
    if (layout.hasOffsets() && rows == 0) {
      offsets.put(0, layout.width);
    }
    List<BlockColumn> parts = new ArrayList<>(children.size());
    children.forEach(child -> parts.add(child.finish(held)));
    BufferPool.Buffer pooled = data.pooled;
    BlockColumn column =
        new BlockColumn(
            layout,
            rows,
            BlockColumn.validity(nulls, rows),
            offsets.take(held),
            data.take(held),
            parts,
            pooled);
    nulls.clear();
    addedRows(-rows);
    return column;
  }
}
