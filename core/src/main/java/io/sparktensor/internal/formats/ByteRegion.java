package io.sparktensor.internal.formats;

import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * Reads a range of bytes of any length, perhaps compressed, through a small buffer. Reading
 * forwards is cheap, and going back reopens the stream.
 */
public final class ByteRegion implements AutoCloseable {
  private static final int WINDOW_BYTES = 1 << 20;

  interface Source {
    InputStream open() throws IOException;
  }

  private final long length;
  private final Source source;
  private final int windowBytes;
  private @Nullable InputStream in;
  private ByteBuffer window = TensorView.wrap(new byte[0]);

  /** Where the stream stands, which is also where the window ends. */
  private long position;

  ByteRegion(long length, Source source) {
    this(length, source, WINDOW_BYTES);
  }

  ByteRegion(long length, Source source, int windowBytes) {
    this.length = length;
    this.source = source;
    this.windowBytes = (int) Math.min(length, windowBytes);
  }

  long length() {
    return length;
  }

  public boolean bit(long index) throws IOException {
    return (integer(index >> 3, 1) >> (index & 7) & 1) != 0;
  }

  /** Returns a signed, little-endian integer of 1, 2, 4 or 8 bytes. */
  public long integer(long at, int width) throws IOException {
    require(at, width);
    ByteBuffer from = window;
    long index = at - (position - window.limit());
    if (index < 0 || index + width > window.limit()) {
      from = TensorView.wrap(bytes(at, width));
      index = 0;
    }
    return switch (width) {
      case 1 -> from.get((int) index);
      case 2 -> from.getShort((int) index);
      case 4 -> from.getInt((int) index);
      default -> from.getLong((int) index);
    };
  }

  public byte[] bytes(long at, long count) throws IOException {
    require(at, count);
    if (count > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A value of " + count + " bytes");
    }
    byte[] bytes = new byte[(int) count];
    copy(at, bytes, 0, bytes.length);
    return bytes;
  }

  void copy(long at, byte[] into, int offset, int count) throws IOException {
    require(at, count);
    for (int done = 0; done < count; ) {
      long index = at + done - (position - window.limit());
      if (index >= 0 && index < window.limit()) {
        int some = Math.min(count - done, window.limit() - (int) index);
        window.get((int) index, into, offset + done, some);
        done += some;
      } else if (count - done >= windowBytes && windowBytes < length) {
        fetch(at + done, into, offset + done, count - done);
        return;
      } else {
        if (window.capacity() == 0) {
          window = ByteBuffer.allocate(windowBytes).order(ByteOrder.LITTLE_ENDIAN);
        }
        long start = windowBytes == length ? 0 : at + done;
        int some = (int) Math.min(windowBytes, length - start);
        fetch(start, window.array(), window.arrayOffset(), some);
        window.limit(some);
      }
    }
  }

  void require(long at, long count) {
    CorruptFile.check(
        at >= 0 && count >= 0 && count <= length - at, "a value lies outside its buffer");
  }

  private void fetch(long at, byte[] into, int offset, int count) throws IOException {
    window.limit(0);
    if (in == null || at < position) {
      close();
      in = source.open();
      position = 0;
    }
    in.skipNBytes(at - position);
    CorruptFile.check(in.readNBytes(into, offset, count) == count, "compressed data ends early");
    position = at + count;
    // Reaching the end is also what makes a codec compare its checksum.
    CorruptFile.check(
        position < length || in.read() < 0, "compressed data is longer than declared");
  }

  @Override
  public void close() throws IOException {
    if (in != null) {
      in.close();
      in = null;
    }
  }
}
