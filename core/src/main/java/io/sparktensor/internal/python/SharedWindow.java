package io.sparktensor.internal.python;

import io.sparktensor.internal.memory.Mappings;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.MappedByteBuffer;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import org.jspecify.annotations.Nullable;

/**
 * Memory that a Python process shares, and through which both sides copy large buffers. Python has
 * a class of the same name, which says more. Any thread may close it.
 */
final class SharedWindow implements AutoCloseable {
  private final MappedByteBuffer memory;
  private boolean closed;

  private SharedWindow(MappedByteBuffer memory) {
    this.memory = memory;
  }

  /**
   * Maps the file behind a link in /proc, which has {@code token} in its name and as its first
   * bytes. Returns null if this process does not see that file there, as from another container.
   */
  static @Nullable SharedWindow open(Path link, String token) {
    try {
      if (!Files.readSymbolicLink(link).toString().contains(token)) {
        return null;
      }
      try (FileChannel file =
          FileChannel.open(link, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
        MappedByteBuffer memory = file.map(FileChannel.MapMode.READ_WRITE, 0, file.size());
        ByteBuffer expected = StandardCharsets.US_ASCII.encode(token);
        if (!memory.slice(0, expected.remaining()).equals(expected)) {
          Mappings.unmap(memory);
          return null;
        }
        // A read maps many pages for each fault, and a write only one.
        return new SharedWindow(memory.load());
      }
    } catch (IOException unreachable) {
      return null;
    }
  }

  int size() {
    return memory.capacity();
  }

  /** Copies as much of {@code from} as fits after {@code at}, and returns where that ends. */
  synchronized int put(int at, ByteBuffer from) throws IOException {
    int count = room(at, from);
    memory.put(at, from, from.position(), count);
    from.position(from.position() + count);
    return at + count;
  }

  /** Fills as much of {@code into} as lies after {@code at}, and returns where that ends. */
  synchronized int get(int at, ByteBuffer into) throws IOException {
    int count = room(at, into);
    into.put(into.position(), memory, at, count).position(into.position() + count);
    return at + count;
  }

  private int room(int at, ByteBuffer other) throws IOException {
    if (closed) {
      throw new ClosedChannelException();
    }
    return Math.min(other.remaining(), size() - at);
  }

  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      Mappings.unmap(memory);
    }
  }
}
