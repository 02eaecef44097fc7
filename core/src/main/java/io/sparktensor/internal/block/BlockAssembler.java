package io.sparktensor.internal.block;

import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.column.StackedChunk;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Puts a block together from the columns that a batch function has returned. A column that is
 * contiguous already is not copied: the block retains its memory.
 */
public final class BlockAssembler {
  private final BlockSchema schema;
  private final int rows;
  private final BatchArena arena;
  private final BufferPool pool;
  private final BlockColumn[] columns;
  private final Set<BufferPool.Buffer> shared = new HashSet<>();
  private final List<BufferPool.Buffer> own = new ArrayList<>();

  /**
   * Starts a block of {@code rows} rows.
   *
   * @param arena that of the batch which the function was given; it must still be open
   */
  public BlockAssembler(BlockSchema schema, int rows, BatchArena arena, BufferPool pool) {
    this.schema = schema;
    this.rows = rows;
    this.arena = arena;
    this.pool = pool;
    this.columns = new BlockColumn[schema.columns().size()];
  }

  public BlockColumn column(int index) {
    return columns[index];
  }

  /** Passes an input column through from its blocks, and returns false if it is not in blocks. */
  public boolean pass(int index, Column.@Nullable Origin origin) {
    if (origin == null) {
      return false;
    }
    RowSelection source = origin.rows();
    ColumnLayout layout = schema.layouts().get(index);
    if (source.isOneRun() && source.chunk(0) instanceof Block block) {
      shared.addAll(block.buffers());
      columns[index] =
          block.column(origin.index()).view(layout, source.row(0), source.row(0) + rows);
      return true;
    }
    if (!IntStream.range(0, rows).allMatch(row -> source.chunk(row) instanceof Block)) {
      return false;
    }
    IdentityHashMap<Chunk, BlockColumn> views = new IdentityHashMap<>();
    build(
        index,
        builder -> {
          int at = 0;
          while (at < rows) {
            int run = source.run(at, rows);
            BlockColumn whole =
                views.computeIfAbsent(
                    source.chunk(at),
                    chunk -> ((Block) chunk).column(origin.index()).view(layout, 0, chunk.rows()));
            builder.add(whole, source.row(at), source.row(at) + run);
            at += run;
          }
        });
    return true;
  }

  /** Takes {@code [rows, …]} as tensors, as numbers, or as lists with a level for each axis. */
  public void stacked(int index, TensorView values) {
    ColumnLayout declared = schema.layouts().get(index);
    TensorView kept = kept(values);
    if (!declared.isTensor()) {
      columns[index] = nested(declared, kept, 0, rows);
      return;
    }
    ColumnLayout layout = declared.variant(kept.dtype(), Shapes.tail(kept.shape()));
    if (layout.kind == ColumnLayout.Kind.FIXED) {
      columns[index] = leaf(layout, rows, BlockColumn.NONE, kept);
    } else {
      tensors(index, new StackedChunk(kept, null, false));
    }
  }

  private static BlockColumn nested(ColumnLayout layout, TensorView values, int axis, int count) {
    if (layout.kind == ColumnLayout.Kind.FIXED) {
      return leaf(layout, count, BlockColumn.NONE, values);
    }
    int length = values.shape()[axis + 1];
    return new BlockColumn(
        layout,
        count,
        BlockColumn.NONE,
        BlockColumn.offsets(layout, count, row -> row * length),
        BlockColumn.NONE,
        List.of(nested(layout.children.get(0), values, axis + 1, count * length)),
        null);
  }

  public void ragged(int index, RaggedChunk chunk) {
    RowShapes shapes = chunk.shapes();
    TensorView values = kept(chunk.values());
    int[] pattern = shapes.pattern();
    ColumnLayout layout =
        pattern == null ? null : schema.layouts().get(index).variant(values.dtype(), pattern);
    if (layout == null || layout.kind != ColumnLayout.Kind.BYTES) {
      tensors(index, new RaggedChunk(values, shapes, chunk.rank()));
      return;
    }
    int width = values.dtype().bytes();
    columns[index] =
        leaf(
            layout,
            rows,
            BlockColumn.offsets(layout, rows, row -> shapes.offset(row) * width),
            values);
  }

  /** Copies the first column of a chunk, whose memory is on the heap or in the arena. */
  public void tensors(int index, Chunk chunk) {
    RowPointer pointer = new RowPointer();
    build(
        index,
        builder -> {
          for (int row = 0; row < rows; row++) {
            if (chunk.locate(0, row, pointer, null)) {
              builder.addTensor(pointer);
            } else {
              builder.addNull();
            }
          }
        });
  }

  /** Builds a column with {@code fill}, which must add all its rows. */
  public void build(int index, Consumer<ColumnBuilder> fill) {
    ColumnBuilder builder = new ColumnBuilder(schema.layouts().get(index), new BlockMemory(pool));
    fill.accept(builder);
    columns[index] = builder.finish(own);
  }

  /** Returns the block, which the caller must release. It may share the input's memory. */
  public Block finish(RowSelection input) {
    shared.addAll(arena.buffers());
    for (int at = 0; at < input.size(); at += input.run(at, input.size())) {
      if (input.chunk(at) instanceof Block block) {
        shared.addAll(block.buffers());
      }
    }
    shared.forEach(BufferPool.Buffer::retain);
    own.addAll(shared);
    return new Block(schema, rows, columns, own);
  }

  /** Returns a contiguous view that lasts as long as the block. One of another batch is copied. */
  private TensorView kept(TensorView view) {
    return view.lease() == Lease.FOREVER || view.lease() == arena.lease()
        ? view.packed()
        : view.copy();
  }

  private static BlockColumn leaf(
      ColumnLayout layout, int count, ByteBuffer offsets, TensorView values) {
    return new BlockColumn(
        layout, count, BlockColumn.NONE, offsets, values.bytes(), List.of(), null);
  }
}
