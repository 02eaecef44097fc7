package io.sparktensor.internal.block;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ContiguousColumn;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** One column of a block, or a child of one. Buffers that its layout lacks are empty. */
public final class BlockColumn {
  static final ByteBuffer NONE = TensorView.wrap(new byte[0]);
  private static final int[] ONE_AXIS = {TensorSpec.ANY};

  // The children of a struct of tensors.
  static final int DATA = 0;
  static final int SHAPES = 1;
  static final int DTYPES = 2;

  final ColumnLayout layout;
  final int rows;

  /** A bit for each row, set if it is not null. It is empty if none is. */
  final ByteBuffer validity;

  final ByteBuffer offsets;
  final ByteBuffer data;
  final List<BlockColumn> children;
  final @Nullable ContiguousColumn packed;
  private final BufferPool.@Nullable Buffer pooled;

  /** {@code pooled} is the pool's buffer that starts with {@code data}, if there is one. */
  BlockColumn(
      ColumnLayout layout,
      int rows,
      ByteBuffer validity,
      ByteBuffer offsets,
      ByteBuffer data,
      List<BlockColumn> children,
      BufferPool.@Nullable Buffer pooled) {
    this.layout = layout;
    this.rows = rows;
    this.validity = validity;
    this.offsets = offsets;
    this.data = data;
    this.children = children;
    this.pooled = pooled;
    this.packed = hasNulls() ? null : pack();
  }

  private @Nullable ContiguousColumn pack() {
    if (layout.hasData() && layout.dtype != null && layout.shape != null) {
      return new ContiguousColumn(
          layout.dtype,
          layout.shape,
          data,
          layout.hasOffsets() ? offsets : null,
          layout.rowBytes,
          1,
          pooled,
          layout.files == null ? null : layout.files.contents);
    }
    ContiguousColumn items = layout.kind == ColumnLayout.Kind.LIST ? child(0).packed : null;
    return items == null || items.offsets() != null
        ? null
        : new ContiguousColumn(
            items.dtype(),
            ONE_AXIS,
            items.data(),
            offsets,
            layout.width,
            items.width(),
            items.pooled(),
            null);
  }

  /** Returns a view of some neighbouring rows, with the layouts of another schema. */
  BlockColumn view(ColumnLayout declared, int from, int to) {
    ColumnLayout own =
        !declared.isTensor() || layout.isUnsettled() ? declared : declared.like(layout);
    boolean whole = from == 0 && to == rows;
    int first = start(from);
    int end = start(to);
    List<BlockColumn> parts = new ArrayList<>(children.size());
    for (BlockColumn child : children) {
      ColumnLayout inner = own.children.get(parts.size());
      parts.add(own.hasOffsets() ? child.view(inner, first, end) : child.view(inner, from, to));
    }
    if (whole && first == 0) {
      return new BlockColumn(own, rows, validity, offsets, data, parts, pooled);
    }
    BitSet nulls = new BitSet();
    for (int row = from; hasNulls() && row < to; row++) {
      nulls.set(row - from, isNull(row));
    }
    return new BlockColumn(
        own,
        to - from,
        validity(nulls, to - from),
        own.hasOffsets() ? offsets(own, to - from, row -> start(from + row) - first) : NONE,
        own.hasData() ? data.slice(first, end - first).order(ByteOrder.LITTLE_ENDIAN) : NONE,
        parts,
        first == 0 ? pooled : null);
  }

  static ByteBuffer offsets(ColumnLayout layout, int rows, IntUnaryOperator start) {
    ByteBuffer offsets = TensorView.wrap(new byte[(rows + 1) * layout.width]);
    for (int row = 0; row <= rows; row++) {
      offsets.putInt(row * layout.width, start.applyAsInt(row));
    }
    return offsets;
  }

  /** Returns the dtype of numbers, or of tensors that all have one. */
  public @Nullable DType dtype() {
    return layout.dtype;
  }

  /** Returns what all tensors' shapes have in common, with ANY where they differ. */
  public int @Nullable [] shape() {
    return layout.shape;
  }

  public boolean hasNulls() {
    return validity.capacity() > 0;
  }

  public boolean isNull(int row) {
    return hasNulls() && (validity.get(row >>> 3) >> (row & 7) & 1) == 0;
  }

  /** Returns where a row starts in the data or, for a list, in its child. Rows lie end to end. */
  public int start(int row) {
    // No block reaches 2 GiB, so the low half of a long offset is all of it.
    return layout.hasOffsets() ? offsets.getInt(row * layout.width) : row * layout.width;
  }

  public ByteBuffer data() {
    return data;
  }

  public BlockColumn child(int index) {
    return children.get(index);
  }

  /** Returns a copy of a row's data. */
  public byte[] bytesOf(int row) {
    byte[] bytes = new byte[start(row + 1) - start(row)];
    data.get(start(row), bytes);
    return bytes;
  }

  /** Returns the memory that some neighbouring rows take. */
  public long bytes(int from, int to) {
    return switch (layout.kind) {
      case FIXED -> (long) (to - from) * layout.rowBytes;
      case BYTES -> (long) (to - from) * layout.width + start(to) - start(from);
      case LIST -> (long) (to - from) * layout.width + child(0).bytes(start(from), start(to));
      case STRUCT -> {
        long sum = 0;
        for (BlockColumn child : children) {
          sum += child.bytes(from, to);
        }
        yield sum;
      }
    };
  }

  /** Points {@code pointer} at a tensor or a number, which must not be null. */
  public void locate(int row, RowPointer pointer) {
    if (layout.files != null) {
      ContiguousColumn linked = requireNonNull(packed);
      int size = layout.rowBytes / linked.dtype().bytes();
      pointer.rank = Shapes.complete(linked.shape(), size, pointer.dims);
      pointer.point(linked.dtype(), linked.source(row), linked.start(row), size);
      return;
    }
    BlockColumn elements = this;
    DType dtype = layout.dtype;
    if (layout.kind == ColumnLayout.Kind.STRUCT) {
      elements = child(DATA);
      dtype = dtype == null ? Cells.dtypeOf(child(DTYPES).data.get(row)) : dtype;
      BlockColumn shapes = child(SHAPES);
      pointer.rank = shapes.start(row + 1) - shapes.start(row);
      for (int axis = 0; axis < pointer.rank; axis++) {
        pointer.dims[axis] =
            shapes.child(0).data.getInt((shapes.start(row) + axis) * Integer.BYTES);
      }
    }
    int start = elements.start(row);
    int size = (elements.start(row + 1) - start) / requireNonNull(dtype).bytes();
    if (layout.kind != ColumnLayout.Kind.STRUCT) {
      pointer.rank = Shapes.complete(requireNonNull(layout.shape), size, pointer.dims);
    }
    pointer.point(dtype, elements.data, start, size);
  }

  /** Points at a flat list of numbers. Returns false for a nested list, or one with a null. */
  public boolean locateList(int row, RowPointer pointer) {
    BlockColumn items = child(0);
    DType dtype = items.layout.dtype;
    if (layout.kind != ColumnLayout.Kind.LIST
        || dtype == null
        || (items.hasNulls()
            && IntStream.range(start(row), start(row + 1)).anyMatch(items::isNull))) {
      return false;
    }
    pointer.rank = 1;
    pointer.dims[0] = start(row + 1) - start(row);
    pointer.point(dtype, items.data, start(row) * dtype.bytes(), pointer.dims[0]);
    return true;
  }

  /** Adds this and all its descendants, in the order in which Arrow stores them. */
  void flattenInto(List<BlockColumn> nodes) {
    nodes.add(this);
    children.forEach(child -> child.flattenInto(nodes));
  }

  /** Returns validity bits for a set of null rows. */
  static ByteBuffer validity(BitSet nulls, int rows) {
    if (nulls.isEmpty()) {
      return NONE;
    }
    BitSet present = (BitSet) nulls.clone();
    present.flip(0, rows);
    return TensorView.wrap(Arrays.copyOf(present.toByteArray(), (rows + 7) / Byte.SIZE));
  }
}
