package io.sparktensor.internal.block;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.memory.Mappings;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;

/**
 * A local file that is written and then mapped. It is written by system calls, because a full disk
 * under a mapping is a crash and not an exception.
 */
final class TempFile implements BlockWriter.Target, AutoCloseable {
  /** A channel copies a heap buffer into a direct one of its full size. */
  private static final int HEAP_STEP = 256 << 10;

  final Path path;
  private final FileChannel channel;
  private final List<ByteBuffer> mappings = new ArrayList<>();

  TempFile(Path path) throws IOException {
    this.path = path;
    this.channel =
        FileChannel.open(
            path, StandardOpenOption.CREATE, StandardOpenOption.READ, StandardOpenOption.WRITE);
  }

  @Override
  public void write(ByteBuffer bytes, long position) throws IOException {
    int end = bytes.limit();
    while (bytes.position() < end) {
      int step =
          bytes.isDirect() ? end - bytes.position() : Math.min(HEAP_STEP, end - bytes.position());
      position += channel.write(bytes.limit(bytes.position() + step), position);
    }
  }

  /** Ends the writing, and maps the first bytes in segments of a size. */
  List<ByteBuffer> map(FileChannel.MapMode mode, long bytes, long segment) throws IOException {
    try (channel) {
      for (long at = 0; at < bytes; at += segment) {
        mappings.add(
            channel.map(mode, at, Math.min(segment, bytes - at)).order(ByteOrder.LITTLE_ENDIAN));
      }
    }
    return mappings;
  }

  /** Deletes the file. Nothing may be reading it. */
  @Override
  public void close() {
    mappings.forEach(Mappings::unmap);
    mappings.clear();
    Failures.closeAll(List.<AutoCloseable>of(channel, () -> Files.deleteIfExists(path)));
  }
}
