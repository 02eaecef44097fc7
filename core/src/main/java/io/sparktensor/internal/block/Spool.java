package io.sparktensor.internal.block;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import java.io.IOException;
import java.nio.LongBuffer;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One worker's rows, as block files on its local disk. They are added in whatever order they
 * arrive, given a canonical order, and then read in any order, straight from the page cache.
 * Tensors that lie in {@link LinkedFiles} stay there.
 */
public final class Spool implements AutoCloseable {
  /** The size of a file. It is large, since a shuffled gather is faster from few blocks. */
  private static final long BLOCK_BYTES = 1L << 30;

  private final BlockSchema schema;
  private final SpoolBlocks blocks = new SpoolBlocks();
  private final SpoolFiles files;
  private @Nullable Path orderFile;
  private @Nullable RowOrder order;
  private @Nullable LinkedFiles linked;
  private Map<Path, FileTime> verified = Map.of();

  /** The rows that were added and are other workers', and their part of the fingerprint. */
  private long otherRows;

  private long otherFingerprint;

  /** It deletes its files when it is closed. */
  public Spool(Supplier<Path> newFile, BlockSchema schema) {
    this(newFile, schema, BLOCK_BYTES);
  }

  public Spool(Supplier<Path> newFile, BlockSchema schema, long blockBytes) {
    this.schema = schema;
    this.files = new SpoolFiles(newFile, schema, blockBytes, blocks);
  }

  /** Keeps the files that the blocks to come may refer to, until it is closed. */
  public synchronized void hold(LinkedFiles sources) {
    files.requireOpen();
    sources.retain();
    linked = sources;
  }

  /** Copies a block. Several threads may call this at once, also while another closes the spool. */
  public void add(Block block) {
    add(block, 0, block.rows());
  }

  /** Copies and releases each block. */
  public void addAll(PullIterator<Block> input) {
    for (Block block = input.next(); block != null; block = input.next()) {
      add(block);
      block.release();
    }
  }

  void add(Block block, int from, int to) {
    files.add(block, from, to);
  }

  /** Ends the adding of rows. If one thread added them, they keep the order in which they came. */
  public void seal() {
    files.finish();
  }

  /**
   * Ends the adding, and keeps one stretch of the exchange's order.
   *
   * @param stretch null for all rows
   * @param key the column that the ids come from, which must be unique
   * @param byId whether the rows that are kept are then put in the order of their ids
   */
  public void seal(
      Exchange exchange, Exchange.@Nullable Stretch stretch, @Nullable String key, boolean byId) {
    seal();
    long rows = blocks.rows();
    if (stretch != null && rows != stretch.fetched()) {
      throw new TensorException(
          "A worker received %d rows where %d were sent, so the query gave other rows when Spark ran part of it again. Write the DataFrame out, and load that."
              .formatted(rows, stretch.fetched()));
    }
    long first = stretch == null ? 0 : stretch.skip();
    long kept = stretch == null ? rows : stretch.rows();
    boolean needsHashes = !byId || kept < rows;
    IdRuns runs = needsHashes ? null : IdRuns.of(blocks.list());
    if (runs != null && runs.areInOrder()) {
      return;
    }
    SpoolSorter sorter;
    try {
      TempFile file = files.create();
      orderFile = file.path;
      if (runs != null) {
        order = runs.merge(file);
        return;
      }
      long seed = exchange.key();
      sorter =
          new SpoolSorter(blocks, file, needsHashes ? id -> SeededHash.of(seed, id) : id -> id);
    } catch (IOException e) {
      throw files.failure(e);
    }
    if (key != null) {
      sorter.breakTies(key, schema.indexOf(key));
    }
    otherRows = rows - kept;
    otherFingerprint = sorter.fingerprint(0, first) + sorter.fingerprint(first + kept, rows);
    if (byId && needsHashes) {
      sorter.sortById(first, first + kept);
    }
    order = sorter.keep(first, first + kept);
  }

  /** Returns a hash of the rows' ids and contents. The ids decide their order. */
  public long fingerprint() {
    return files.fingerprint() - otherFingerprint;
  }

  /**
   * Adds the rows at some positions of the canonical order, which it overwrites. They last until
   * close.
   */
  public void select(long[] positions, int count, RowSelection into) {
    // Loops of little but reads, so that their cache misses overlap.
    RowOrder canonical = order;
    for (int i = 0; canonical != null && i < count; i++) {
      positions[i] = canonical.get(positions[i]);
    }
    blocks.select(positions, count, into);
  }

  /** Returns a metadata column's value at a position of the canonical order. */
  public long metadataAt(MetadataColumn column, long position) {
    return blocks.metadata(column, order == null ? position : order.get(position));
  }

  public BlockSchema schema() {
    return schema;
  }

  public long rows() {
    return blocks.rows() - otherRows;
  }

  /** Returns the number of rows that were added, including those that are other workers'. */
  public long addedRows() {
    return blocks.rows();
  }

  public long addedBytes() {
    return files.bytes();
  }

  /** Returns the bytes of the largest row. */
  public long largestRow() {
    return files.largestRow();
  }

  /** Returns the rows as they were added, once it is sealed. They last until close. */
  public List<Block> blocks() {
    return blocks.list();
  }

  public List<Path> blockFiles() {
    return blocks.paths();
  }

  /** Returns the files that a linked column's places are in, by their numbers. */
  public synchronized List<Path> linkedFiles() {
    return linked == null ? List.of() : linked.paths();
  }

  /**
   * Throws if a linked file no longer has the rows that were added. They are hashed again only if
   * its time of change is new.
   */
  public synchronized void verify() {
    // A closed spool has no links, and its blocks are no longer mapped.
    Map<Path, FileTime> touched = linked == null ? verified : linked.touched();
    if (touched.equals(verified)) {
      return;
    }
    RowHashes hashes = new RowHashes();
    for (Block block : blocks.list()) {
      LongBuffer before = block.metadataBuffer(MetadataColumn.HASH).asLongBuffer();
      if (!before.equals(LongBuffer.wrap(hashes.of(block)))) {
        throw LinkedFiles.changed(touched.keySet());
      }
    }
    verified = touched;
  }

  /** Returns the file with the row number for each position, or null if no row has moved. */
  public @Nullable Path orderFile() {
    return orderFile;
  }

  /** Waits for the writes under way, which may be reading a linked file. */
  @Override
  public synchronized void close() {
    List<AutoCloseable> all = linked == null ? List.of(files) : List.of(files, linked);
    linked = null;
    Failures.closeAll(all);
  }
}
