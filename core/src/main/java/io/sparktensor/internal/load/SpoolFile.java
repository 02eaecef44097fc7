package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.memory.Mappings;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.ClosedByInterruptException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;

/**
 * A local file that is written once and then mapped, in segments that no entry spans. It is written
 * by system calls, because a full disk under a mapping is a crash and not an exception.
 */
final class SpoolFile implements AutoCloseable {
  private static final int WRITE_BYTES = 256 << 10;

  private final Path path;
  private final int segmentBytes;
  private final FileChannel channel;
  private final ByteBuffer pending = ByteBuffer.allocate(WRITE_BYTES);
  private final List<Long> starts = new ArrayList<>(List.of(0L));
  private final List<ByteBuffer> segments = new ArrayList<>();
  private long size;

  SpoolFile(Path path, int segmentBytes) {
    this.path = path;
    this.segmentBytes = segmentBytes;
    try {
      this.channel =
          FileChannel.open(
              path, StandardOpenOption.CREATE, StandardOpenOption.READ, StandardOpenOption.WRITE);
    } catch (IOException e) {
      throw failure(e);
    }
  }

  /**
   * Appends what remains of {@code entry}, and returns its segment and offset as high and low half.
   */
  long append(ByteBuffer entry) {
    long offset = size - starts.get(starts.size() - 1);
    if (offset > 0 && offset + entry.remaining() > segmentBytes) {
      starts.add(size);
      offset = 0;
    }
    size += entry.remaining();
    // Through one small buffer: a channel copies a heap buffer into a direct one of its full size.
    while (entry.hasRemaining()) {
      int count = Math.min(entry.remaining(), pending.remaining());
      pending
          .put(pending.position(), entry, entry.position(), count)
          .position(pending.position() + count);
      entry.position(entry.position() + count);
      if (!pending.hasRemaining()) {
        flush();
      }
    }
    return (long) (starts.size() - 1) << Integer.SIZE | offset;
  }

  /** Ends the writing. */
  void map(FileChannel.MapMode mode) {
    flush();
    try (channel) {
      for (int i = 0; i < starts.size(); i++) {
        long end = i + 1 < starts.size() ? starts.get(i + 1) : size;
        segments.add(
            channel.map(mode, starts.get(i), end - starts.get(i)).order(ByteOrder.LITTLE_ENDIAN));
      }
    } catch (IOException e) {
      throw failure(e);
    }
  }

  ByteBuffer segment(int number) {
    return segments.get(number);
  }

  @Override
  public void close() {
    segments.forEach(Mappings::unmap);
    segments.clear();
    Failures.closeAll(List.<AutoCloseable>of(channel, () -> Files.deleteIfExists(path)));
  }

  private void flush() {
    try {
      pending.flip();
      while (pending.hasRemaining()) {
        channel.write(pending);
      }
      pending.clear();
    } catch (IOException e) {
      throw failure(e);
    }
  }

  private RuntimeException failure(IOException cause) {
    if (cause instanceof ClosedByInterruptException) {
      return new CancellationException("Spooling was interrupted.");
    }
    return new TensorException(
        "Cannot write the loader's spool %s after %d bytes: %s. It needs room for this worker's rows: free the disk, point spark.local.dir at a larger one, or use more workers."
            .formatted(path, size, cause.getMessage()),
        cause);
  }
}
