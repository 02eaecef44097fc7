package io.sparktensor.internal.block;

import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.ContiguousColumn;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Some rows as columns, in memory or in a mapped file. All stages after the scan use blocks. */
public final class Block implements Chunk {
  private final BlockSchema schema;
  private final int rows;
  private final BlockColumn[] columns;
  private final List<BufferPool.Buffer> pooled;
  private final BlockColumn[] varying;
  private final long fixedBytes;
  private long firstId;
  private @Nullable String source;

  /** The block holds the {@code pooled} buffers until its last release. */
  Block(BlockSchema schema, int rows, BlockColumn[] columns, List<BufferPool.Buffer> pooled) {
    this.schema = schema;
    this.rows = rows;
    this.columns = columns;
    this.pooled = pooled;
    List<BlockColumn> others = new ArrayList<>();
    long fixed = 0;
    for (int i = 0; i < schema.columns().size(); i++) {
      if (columns[i].layout.kind == ColumnLayout.Kind.FIXED) {
        fixed += columns[i].layout.rowBytes;
      } else {
        others.add(columns[i]);
      }
    }
    this.varying = others.toArray(BlockColumn[]::new);
    this.fixedBytes = fixed;
  }

  /** Notes where a dataset's block is from: its file, for messages, and its first row's number. */
  public Block from(String file, long firstRow) {
    firstId = firstRow;
    source = file;
    return this;
  }

  public @Nullable String source() {
    return source;
  }

  public BlockSchema schema() {
    return schema;
  }

  public BlockColumn column(int index) {
    return columns[index];
  }

  List<BufferPool.Buffer> buffers() {
    return pooled;
  }

  /** Returns some of the columns under another schema. It takes over this block's memory. */
  public Block select(BlockSchema other, int[] indices) {
    BlockColumn[] chosen = new BlockColumn[indices.length];
    Arrays.setAll(chosen, i -> columns[indices[i]].view(other.layouts().get(i), 0, rows));
    return new Block(other, rows, chosen, pooled);
  }

  List<BlockColumn> columns() {
    return Arrays.asList(columns);
  }

  /** Returns every column and child, in the order in which Arrow stores them. */
  List<BlockColumn> nodes() {
    List<BlockColumn> nodes = new ArrayList<>();
    columns().forEach(column -> column.flattenInto(nodes));
    return nodes;
  }

  public long metadata(MetadataColumn column, int row) {
    return metadataBuffer(column).getLong(row * Long.BYTES);
  }

  /** Returns a row's {@link MetadataColumn#ID} or, in a dataset, its number. */
  public long id(int row) {
    return schema.metadataColumns().contains(MetadataColumn.ID)
        ? metadata(MetadataColumn.ID, row)
        : firstId + row;
  }

  /** Returns a metadata column's int64 for each row. */
  public ByteBuffer metadataBuffer(MetadataColumn column) {
    return columns[schema.indexOf(column)].data;
  }

  /** Returns a block that takes over these rows, with values for its metadata columns. */
  public Block withMetadata(List<long[]> values) {
    BlockColumn[] all = columns.clone();
    for (int i = 0; i < values.size(); i++) {
      int at = schema.columns().size() + i;
      ByteBuffer data = TensorView.wrap(new byte[rows * Long.BYTES]);
      data.asLongBuffer().put(values.get(i), 0, rows);
      all[at] =
          new BlockColumn(
              all[at].layout, rows, BlockColumn.NONE, BlockColumn.NONE, data, List.of(), null);
    }
    return new Block(schema, rows, all, pooled);
  }

  @Override
  public int rows() {
    return rows;
  }

  @Override
  public long bytes(int row) {
    return bytes(row, row + 1);
  }

  /** Returns the bytes of all rows, without the metadata columns. */
  public long bytes() {
    return bytes(0, rows);
  }

  long largestRow() {
    long largest = varying.length == 0 ? fixedBytes : 0;
    for (int row = 0; varying.length > 0 && row < rows; row++) {
      largest = Math.max(largest, bytes(row));
    }
    return largest;
  }

  @Override
  public long bytes(int from, int to) {
    long bytes = fixedBytes * (to - from);
    for (BlockColumn column : varying) {
      bytes += column.bytes(from, to);
    }
    return bytes;
  }

  @Override
  public @Nullable ContiguousColumn contiguous(int column) {
    return columns[column].packed;
  }

  @Override
  public boolean locate(int column, int row, RowPointer pointer, @Nullable TensorView fill) {
    BlockColumn values = columns[column];
    if (values.isNull(row)) {
      return false;
    }
    if (values.layout.isTensor() || values.layout.dtype != null) {
      values.locate(row, pointer);
    } else if (!values.locateList(row, pointer)) {
      schema.codec().locateList(column, values, row, pointer, fill);
    }
    return true;
  }

  @Override
  public @Nullable Object value(int column, int row) {
    BlockColumn values = columns[column];
    if (values.isNull(row)) {
      return null;
    }
    if (!values.layout.isTensor()) {
      return schema.codec().value(column, values, row);
    }
    RowPointer pointer = new RowPointer();
    values.locate(row, pointer);
    return Cells.own(pointer.view().copy());
  }

  @Override
  public Object listed(Object value) {
    return schema.codec().listed(value);
  }

  @Override
  public boolean retain() {
    if (pooled.isEmpty()) {
      return false;
    }
    pooled.forEach(BufferPool.Buffer::retain);
    return true;
  }

  @Override
  public void release() {
    pooled.forEach(BufferPool.Buffer::release);
  }
}
