package io.sparktensor.internal.block;

import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.memory.BufferPool;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Builds one block after another. Whoever fills its columns must call {@link #added}. */
public final class BlockBuilder {
  private final BlockSchema schema;
  private final BlockMemory memory;
  private final ColumnBuilder[] columns;
  private @Nullable ScatteredValues scattered;

  /** With no pool, blocks are on the heap, and need no release. */
  public BlockBuilder(BlockSchema schema, @Nullable BufferPool pool) {
    this(schema, schema.layouts(), pool);
  }

  BlockBuilder(BlockSchema schema, List<ColumnLayout> layouts, @Nullable BufferPool pool) {
    this.schema = schema;
    this.memory = new BlockMemory(pool);
    this.columns =
        layouts.stream()
            .map(layout -> new ColumnBuilder(layout, memory))
            .toArray(ColumnBuilder[]::new);
  }

  /** Has its blocks hold all bytes of their rows, also of those that lie in {@link LinkedFiles}. */
  public void copyLinkedRows() {
    memory.copiesLinkedRows = true;
  }

  public ColumnBuilder column(int index) {
    return columns[index];
  }

  /** Sizes the buffers for blocks that will likely end at these rows, or else at these bytes. */
  public void expect(int rows, long bytes) {
    memory.expectedRows = rows;
    memory.expectedLimit = bytes;
  }

  /** Counts rows. Count several before copying them, since buffers grow by the mean row size. */
  public void added(int rows) {
    memory.rows += rows;
  }

  public int rows() {
    return memory.rows;
  }

  public long bytes() {
    return memory.used;
  }

  /** Copies neighbouring rows. */
  public void add(Block block, int from, int to) {
    added(to - from);
    for (int i = 0; i < columns.length; i++) {
      columns[i].add(block.column(i), from, to);
    }
  }

  /** Copies neighbouring rows from a block of another schema with the same types. */
  public void addForeign(Block block, int from, int to) {
    added(to - from);
    for (int i = 0; i < block.schema().columns().size(); i++) {
      columns[i].add(block.column(i).view(schema.layouts().get(i), from, to), 0, to - from);
    }
  }

  /** Copies rows, all of which are in blocks. */
  public void add(RowSelection rows) {
    int at = 0;
    while (at < rows.size()) {
      int run = rows.run(at, rows.size());
      add((Block) rows.chunk(at), rows.row(at), rows.row(at) + run);
      at += run;
    }
  }

  /** Copies the rows that {@code list} has from one index up to another. */
  void add(Block block, int[] list, int from, int to) {
    scattered = scattered == null ? new ScatteredValues() : scattered;
    for (int start = from; start < to; start += ScatteredValues.MOST) {
      int end = Math.min(to, start + ScatteredValues.MOST);
      added(end - start);
      for (int i = 0; i < columns.length; i++) {
        columns[i].add(block.column(i), list, start, end, scattered);
      }
    }
  }

  boolean hasLayoutsOf(Block block) {
    return IntStream.range(0, columns.length)
        .allMatch(i -> columns[i].layout() == block.column(i).layout);
  }

  public Block finish() {
    List<BufferPool.Buffer> held = new ArrayList<>();
    BlockColumn[] done = new BlockColumn[columns.length];
    Arrays.setAll(done, i -> columns[i].finish(held));
    Block block = new Block(schema, memory.rows, done, held);
    memory.lastRows = memory.rows;
    memory.rows = 0;
    return block;
  }
}
