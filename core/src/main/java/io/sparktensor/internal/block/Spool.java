package io.sparktensor.internal.block;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.nio.channels.ClosedChannelException;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CancellationException;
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

  /**
   * Linux writes a file for one thread at a time, so a thread that would wait starts another. It
   * does so only once each writer has this fraction of a file, which keeps a small spool one block.
   */
  private static final int WRITERS_PER_BLOCK = 4;

  private final Supplier<Path> newFile;
  private final BlockSchema schema;
  private final long blockBytes;
  private final List<TempFile> files = new ArrayList<>();
  private final List<Block> blocks = new ArrayList<>();
  private final List<Path> blockFiles = new ArrayList<>();
  private final Deque<SpoolWriter> idle = new ArrayDeque<>();
  private int writers;
  private boolean closed;
  private @Nullable Path latest;
  private @Nullable Path orderFile;
  private @Nullable RowOrder order;
  private @Nullable LinkedFiles linked;
  private Map<Path, FileTime> verified = Map.of();

  /** The number of each block's first row, and then that of all rows. */
  private long[] starts = {0};

  private long bytes;
  private long rows;
  private long largestRow;
  private long fingerprint;

  /** It deletes its files when it is closed. */
  public Spool(Supplier<Path> newFile, BlockSchema schema) {
    this(newFile, schema, BLOCK_BYTES);
  }

  public Spool(Supplier<Path> newFile, BlockSchema schema, long blockBytes) {
    this.newFile = newFile;
    this.schema = schema;
    this.blockBytes = blockBytes;
  }

  /** Keeps the files that the blocks to come may refer to, until it is closed. */
  public synchronized void hold(LinkedFiles sources) {
    if (closed) {
      throw interrupted();
    }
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
    SpoolWriter writer = borrow();
    try {
      writer.add(block, from, to);
    } catch (IOException e) {
      throw failure(e);
    } finally {
      giveBack(writer);
    }
  }

  private synchronized SpoolWriter borrow() {
    try {
      while (!closed && idle.isEmpty() && bytes < writers * (blockBytes / WRITERS_PER_BLOCK)) {
        wait();
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw interrupted();
    }
    if (closed) {
      throw interrupted();
    }
    if (!idle.isEmpty()) {
      return idle.pop();
    }
    writers++;
    return new SpoolWriter(new WriterFiles(), schema, blockBytes);
  }

  private synchronized void giveBack(SpoolWriter writer) {
    idle.push(writer);
    notifyAll();
  }

  private static long fingerprintOf(Block block) {
    ByteBuffer ids = block.metadataBuffer(MetadataColumn.ID);
    ByteBuffer hashes = block.metadataBuffer(MetadataColumn.HASH);
    long sum = 0;
    for (int at = 0; at < ids.capacity(); at += Long.BYTES) {
      sum += SeededHash.of(ids.getLong(at), hashes.getLong(at));
    }
    return sum;
  }

  private final class WriterFiles implements SpoolWriter.Owner {
    @Override
    public TempFile create() throws IOException {
      return createFile();
    }

    @Override
    public void written(Block block) {
      // A snapshot's rows have no hashes.
      long sum = schema.metadataColumns().contains(MetadataColumn.HASH) ? fingerprintOf(block) : 0;
      long largest = block.largestRow();
      synchronized (Spool.this) {
        bytes += block.bytes();
        fingerprint += sum;
        largestRow = Math.max(largestRow, largest);
      }
    }

    @Override
    public void finished(TempFile file, Block block) {
      synchronized (Spool.this) {
        blocks.add(block);
        blockFiles.add(file.path);
        rows += block.rows();
        starts = Arrays.copyOf(starts, starts.length + 1);
        starts[blocks.size()] = rows;
      }
    }
  }

  private synchronized TempFile createFile() throws IOException {
    latest = newFile.get();
    files.add(new TempFile(latest));
    return files.get(files.size() - 1);
  }

  /** Ends the adding of rows. If one thread added them, they keep the order in which they came. */
  public synchronized void seal() {
    try {
      for (SpoolWriter writer : idle) {
        writer.finish();
      }
    } catch (IOException e) {
      throw failure(e);
    }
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
    if (stretch != null && rows != stretch.fetched()) {
      throw new TensorException(
          "A worker received %d rows where %d were sent, so the query gave other rows when Spark ran part of it again. Write the DataFrame out, and load that."
              .formatted(rows, stretch.fetched()));
    }
    long first = stretch == null ? 0 : stretch.skip();
    long kept = stretch == null ? rows : stretch.rows();
    boolean needsHashes = !byId || kept < rows;
    if (!needsHashes && idsAscend()) {
      return;
    }
    try {
      TempFile file = createFile();
      orderFile = file.path;
      long seed = exchange.key();
      order = new RowOrder(file, blocks, needsHashes ? id -> SeededHash.of(seed, id) : id -> id);
    } catch (IOException e) {
      throw failure(e);
    }
    if (key != null) {
      breakTies(order, key);
    }
    removeFromFingerprint(order, 0, first);
    removeFromFingerprint(order, first + kept, rows);
    if (byId && needsHashes) {
      for (long pair = first; pair < first + kept; pair++) {
        order.set(pair, metadata(MetadataColumn.ID, order.row(pair)), order.row(pair));
      }
      order.sort(first, first + kept);
    }
    order.keep(first, kept);
    rows = kept;
  }

  private void removeFromFingerprint(RowOrder sorted, long from, long to) {
    for (long pair = from; pair < to; pair++) {
      fingerprint -=
          SeededHash.of(
              metadata(MetadataColumn.ID, sorted.row(pair)),
              metadata(MetadataColumn.HASH, sorted.row(pair)));
    }
  }

  /** Returns a hash of the rows' ids and contents. The ids decide their order. */
  public long fingerprint() {
    return fingerprint;
  }

  private boolean idsAscend() {
    long last = Long.MIN_VALUE;
    for (Block block : blocks) {
      LongBuffer ids = block.metadataBuffer(MetadataColumn.ID).asLongBuffer();
      while (ids.hasRemaining()) {
        long id = ids.get();
        if (id < last) {
          return false;
        }
        last = id;
      }
    }
    return true;
  }

  /**
   * Refuses a key that is there twice. Two keys with one hash, about once in 2^64 pairs, are
   * ordered by their rows' hashes.
   */
  private void breakTies(RowOrder sorted, String key) {
    int column = schema.indexOf(key);
    for (long pair = 1; pair < rows; pair++) {
      if (sorted.key(pair - 1) == sorted.key(pair)) {
        long left = sorted.row(pair - 1);
        long right = sorted.row(pair);
        if (Objects.deepEquals(value(column, left), value(column, right))) {
          throw new TensorException(
              "The key column \"%s\" holds a value twice. Name a column that is unique, or none."
                  .formatted(key));
        }
        if (metadata(MetadataColumn.HASH, left) > metadata(MetadataColumn.HASH, right)) {
          sorted.set(pair - 1, sorted.key(pair), right);
          sorted.set(pair, sorted.key(pair), left);
        }
      }
    }
  }

  private int blockOf(long row) {
    return Offsets.floor(starts, starts.length - 1, row);
  }

  private long metadata(MetadataColumn column, long row) {
    int block = blockOf(row);
    return blocks.get(block).metadata(column, (int) (row - starts[block]));
  }

  private @Nullable Object value(int column, long row) {
    int block = blockOf(row);
    return blocks.get(block).value(column, (int) (row - starts[block]));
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
    for (int i = 0; i < count; i++) {
      int index = blockOf(positions[i]);
      Block block = blocks.get(index);
      int row = (int) (positions[i] - starts[index]);
      into.add(block, row, block.bytes(row));
    }
  }

  /** Returns a metadata column's value at a position of the canonical order. */
  public long metadataAt(MetadataColumn column, long position) {
    return metadata(column, order == null ? position : order.get(position));
  }

  public BlockSchema schema() {
    return schema;
  }

  public long rows() {
    return rows;
  }

  /** Returns the number of rows that were added, including those that are other workers'. */
  public long addedRows() {
    return starts[blocks.size()];
  }

  public long addedBytes() {
    return bytes;
  }

  /** Returns the bytes of the largest row. */
  public long largestRow() {
    return largestRow;
  }

  /** Returns the rows as they were added, once it is sealed. They last until close. */
  public List<Block> blocks() {
    return blocks;
  }

  public List<Path> blockFiles() {
    return List.copyOf(blockFiles);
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
    for (Block block : blocks) {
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

  /** Waits for the writes under way, which may be reading a mapping or making a file. */
  @Override
  public synchronized void close() {
    closed = true;
    boolean wasInterrupted = false;
    while (idle.size() < writers) {
      try {
        wait();
      } catch (InterruptedException e) {
        wasInterrupted = true;
      }
    }
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
    List<AutoCloseable> all = new ArrayList<>(files);
    if (linked != null) {
      all.add(linked);
      linked = null;
    }
    Failures.closeAll(all);
  }

  private static CancellationException interrupted() {
    return new CancellationException("Spooling was interrupted.");
  }

  private synchronized RuntimeException failure(IOException cause) {
    if (cause instanceof ClosedChannelException) {
      return interrupted();
    }
    return new TensorException(
        "Cannot write the loader's spool %s after %d bytes: %s. It needs room for this worker's rows: free the disk, point spark.local.dir at a larger one, or use more workers."
            .formatted(latest, bytes, cause.getMessage()),
        cause);
  }
}
