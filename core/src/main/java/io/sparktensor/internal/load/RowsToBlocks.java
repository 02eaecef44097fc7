package io.sparktensor.internal.load;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.RowHashes;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.RowPointer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.function.IntToLongFunction;
import java.util.stream.LongStream;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/** Turns a partition's rows into blocks, and computes their {@link MetadataColumn}s. */
public final class RowsToBlocks implements PullIterator<Block> {
  public static final long BLOCK_BYTES = 1 << 20;
  private static final int BLOCK_ROWS = 8192;
  private static final long PATIENCE_NANOS = 1_000_000;
  static final int POSITION_BITS = 40;

  private final RowReader reader;
  private final BlockSchema schema;
  private final LoadOptions options;
  private final BlockBuilder builder;
  private final RowHashes hashes = new RowHashes();
  private final @Nullable RecordMetadata records;
  private final RowPointer pointer = new RowPointer();
  private int batchRows;
  private long limit = BLOCK_BYTES;
  private long position;
  private boolean ended;

  /** With no pool, the blocks are on the heap. The same rows always give the same blocks. */
  public RowsToBlocks(
      RowReader reader,
      BlockSchema schema,
      LoadOptions options,
      int partition,
      @Nullable BufferPool pool) {
    this.reader = reader;
    this.schema = schema;
    this.options = options;
    this.builder = new BlockBuilder(schema, pool);
    this.records =
        schema.metadataColumns().contains(MetadataColumn.SIZE)
            ? new RecordMetadata(options.resumesVersion1())
            : null;
    this.position = firstId(partition);
  }

  /** Returns the id of a partition's first row, from which ids count up if there is no key. */
  public static long firstId(int partition) {
    return (long) partition << POSITION_BITS;
  }

  /** Ends each block with the row that gives it {@code bytes}, which are at most the default. */
  public RowsToBlocks upTo(long bytes) {
    limit = bytes;
    return this;
  }

  /**
   * Makes blocks end between batches of {@code rows}, so that a batch is a view of one block of up
   * to {@code maxBytes}. A slow query gets one batch in each block, so that no batch waits for the
   * next.
   */
  RowsToBlocks inBatches(int rows, long maxBytes) {
    batchRows = rows;
    limit = maxBytes;
    builder.expect(rows, limit);
    return this;
  }

  @Override
  public @Nullable Block next() {
    long start = System.nanoTime();
    while (!ended && wantsMore(start)) {
      int rows =
          batchRows == 0 ? BLOCK_ROWS - builder.rows() : batchRows - builder.rows() % batchRows;
      ended = !reader.read(builder, rows, limit, records);
    }
    if (builder.rows() == 0) {
      return null;
    }
    builder.expect(builder.rows(), limit);
    Block block = builder.finish();
    return block.withMetadata(
        schema.metadataColumns().stream().map(metadata -> values(metadata, block)).toList());
  }

  private boolean wantsMore(long start) {
    int rows = builder.rows();
    if (rows == 0 || builder.bytes() >= limit) {
      return rows == 0;
    }
    boolean small = rows < BLOCK_ROWS && builder.bytes() < BLOCK_BYTES;
    return batchRows == 0
        ? small
        : rows % batchRows != 0 || (small && System.nanoTime() - start < PATIENCE_NANOS);
  }

  private long[] values(MetadataColumn metadata, Block block) {
    return switch (metadata) {
      case ID ->
          options.key == null
              ? each(block, row -> position++)
              : ofColumn(block, options.key, this::hashOfKey);
      case HASH ->
          options.resumesVersion1() ? requireNonNull(records).checksums() : hashes.of(block);
      case SIZE -> requireNonNull(records).sizes();
      case ELEMENTS -> ofColumn(block, requireNonNull(options.budget).column(), this::elements);
    };
  }

  private interface Measure {
    long of(Block block, int column, int row);
  }

  private long[] ofColumn(Block block, String name, Measure measure) {
    int column = schema.indexOf(name);
    return each(block, row -> measure.of(block, column, row));
  }

  private static long[] each(Block block, IntToLongFunction value) {
    long[] values = new long[block.rows()];
    Arrays.setAll(values, value);
    return values;
  }

  private long hashOfKey(Block block, int column, int row) {
    ColumnType type = schema.columns().get(column);
    if (type.form() == ColumnType.Form.NUMBER && block.locate(column, row, pointer, null)) {
      return Elements.asLong(pointer.view());
    }
    Object key = block.value(column, row);
    if (key == null) {
      throw new TensorException(
          "The key column \"%s\" holds a null. Give every row a key of its own."
              .formatted(type.name()));
    }
    return SeededHash.ofBytes(
        key instanceof byte[] raw ? raw : key.toString().getBytes(StandardCharsets.UTF_8));
  }

  private long elements(Block block, int column, int row) {
    return ElementBudget.elementsOf(block, column, row, pointer);
  }

  /** Notes each record's size and, for a state of version 1, its checksum. */
  private static final class RecordMetadata implements RowReader.Records {
    private final boolean checks;
    private final CRC32C checksum = new CRC32C();
    private LongStream.Builder sizes = LongStream.builder();
    private LongStream.Builder checksums = LongStream.builder();

    RecordMetadata(boolean checks) {
      this.checks = checks;
    }

    @Override
    public boolean needsBytes() {
      return checks;
    }

    @Override
    public void add(byte[] bytes, int length) {
      sizes.add(length);
      if (checks) {
        checksum.reset();
        checksum.update(bytes, 0, length);
        checksums.add(checksum.getValue());
      }
    }

    long[] sizes() {
      long[] all = sizes.build().toArray();
      sizes = LongStream.builder();
      return all;
    }

    long[] checksums() {
      long[] all = checksums.build().toArray();
      checksums = LongStream.builder();
      return all;
    }
  }
}
