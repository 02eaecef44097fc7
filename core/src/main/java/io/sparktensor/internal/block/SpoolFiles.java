package io.sparktensor.internal.block;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedChannelException;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Owns the files of a {@link Spool}, and lends each thread that adds rows a writer. */
final class SpoolFiles implements SpoolWriter.Owner, AutoCloseable {
  /**
   * Linux writes a file for one thread at a time, so a thread that would wait starts another. It
   * does so only once each writer has this fraction of a file, which keeps a small spool one block.
   */
  private static final int WRITERS_PER_BLOCK = 4;

  private final Supplier<Path> newFile;
  private final BlockSchema schema;
  private final long blockBytes;
  private final SpoolBlocks blocks;
  private final List<TempFile> files = new ArrayList<>();
  private final Deque<SpoolWriter> idle = new ArrayDeque<>();
  private int writers;
  private boolean closed;
  private @Nullable Path latest;

  private long bytes;
  private long largestRow;
  private long fingerprint;

  /** Each file that is complete goes to {@code blocks}. */
  SpoolFiles(Supplier<Path> newFile, BlockSchema schema, long blockBytes, SpoolBlocks blocks) {
    this.newFile = newFile;
    this.schema = schema;
    this.blockBytes = blockBytes;
    this.blocks = blocks;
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
    requireOpen();
    if (!idle.isEmpty()) {
      return idle.pop();
    }
    writers++;
    return new SpoolWriter(this, schema, blockBytes);
  }

  private synchronized void giveBack(SpoolWriter writer) {
    idle.push(writer);
    notifyAll();
  }

  @Override
  public synchronized TempFile create() throws IOException {
    latest = newFile.get();
    files.add(new TempFile(latest));
    return files.get(files.size() - 1);
  }

  @Override
  public void written(Block block) {
    // A snapshot's rows have no hashes.
    long sum = schema.metadataColumns().contains(MetadataColumn.HASH) ? fingerprintOf(block) : 0;
    long largest = block.largestRow();
    synchronized (this) {
      bytes += block.bytes();
      fingerprint += sum;
      largestRow = Math.max(largestRow, largest);
    }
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

  @Override
  public synchronized void finished(TempFile file, Block block) {
    blocks.add(block, file.path);
  }

  /** Completes the files that writers have begun. */
  synchronized void finish() {
    try {
      for (SpoolWriter writer : idle) {
        writer.finish();
      }
    } catch (IOException e) {
      throw failure(e);
    }
  }

  long bytes() {
    return bytes;
  }

  long largestRow() {
    return largestRow;
  }

  /** Returns the sum of a hash of each row's id and contents. */
  long fingerprint() {
    return fingerprint;
  }

  synchronized void requireOpen() {
    if (closed) {
      throw interrupted();
    }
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
    Failures.closeAll(files);
  }

  private static CancellationException interrupted() {
    return new CancellationException("Spooling was interrupted.");
  }

  /** Returns what to throw when one of the files cannot be written. */
  synchronized RuntimeException failure(IOException cause) {
    if (cause instanceof ClosedChannelException) {
      return interrupted();
    }
    return new TensorException(
        "Cannot write the loader's spool %s after %d bytes: %s. It needs room for this worker's rows: free the disk, point spark.local.dir at a larger one, or use more workers."
            .formatted(latest, bytes, cause.getMessage()),
        cause);
  }
}
