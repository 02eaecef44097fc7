package io.sparktensor.internal.block;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import org.jspecify.annotations.Nullable;

/**
 * Writes rows to one block file of a {@link Spool} after another. It serves one thread at a time.
 */
final class SpoolWriter {
  /** Smaller blocks are joined before they are written. */
  private static final long WRITE_BYTES = 512 << 10;

  private static final int WRITE_ROWS = 8192;

  /** What owns the spool's files. */
  interface Owner {
    TempFile create() throws IOException;

    void written(Block rows);

    /** Takes a file that is complete, and its mapped rows. */
    void finished(TempFile file, Block rows);
  }

  private final Owner owner;
  private final BlockSchema schema;
  private final long blockBytes;
  private final BlockBuilder pending;
  private @Nullable BlockWriter writer;
  private @Nullable TempFile file;

  SpoolWriter(Owner owner, BlockSchema schema, long blockBytes) {
    this.owner = owner;
    this.schema = schema;
    this.blockBytes = blockBytes;
    this.pending = new BlockBuilder(schema, null);
  }

  void add(Block block, int from, int to) throws IOException {
    if (to - from == block.rows()
        && isWorthWriting(block.rows(), 2 * block.bytes())
        && pending.hasLayoutsOf(block)) {
      flush(blockBytes);
      write(block, blockBytes);
      return;
    }
    pending.add(block, from, to);
    if (isWorthWriting(pending.rows(), pending.bytes())) {
      flush(blockBytes);
    }
  }

  void finish() throws IOException {
    flush(0);
    endFile();
  }

  private boolean isWorthWriting(int count, long size) {
    return count >= WRITE_ROWS || size >= Math.min(WRITE_BYTES, blockBytes / 4);
  }

  private void flush(long capacity) throws IOException {
    if (pending.rows() > 0) {
      write(pending.finish(), capacity);
    }
  }

  private void write(Block block, long capacity) throws IOException {
    if (writer == null || !writer.hasRoomFor(block)) {
      endFile();
      file = owner.create();
      writer = new BlockWriter(block, capacity);
    }
    writer.append(block, requireNonNull(file));
    owner.written(block);
  }

  private void endFile() throws IOException {
    if (writer != null) {
      TempFile full = requireNonNull(file);
      long size = writer.finish(full);
      ByteBuffer contents = full.map(FileChannel.MapMode.READ_ONLY, size, size).get(0);
      owner.finished(full, new BlockFile(contents).viewAll(schema, writer.layouts));
      writer = null;
    }
  }
}
