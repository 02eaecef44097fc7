package io.sparktensor.internal.formats;

import io.sparktensor.internal.tensor.TensorView;
import java.io.Closeable;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;

/** A file that is read at any position. Every length that a header claims is checked here first. */
public interface FileBytes extends Closeable {
  long size();

  void readFully(long position, byte[] into, int offset, int length) throws IOException;

  /** Releases the file's descriptor or connection, if it has one. */
  @Override
  default void close() throws IOException {}

  /** Refuses a range that is not inside the file. */
  default void require(long position, long length) {
    if (position < 0 || length < 0) {
      throw CorruptFile.of("it has a negative position or length");
    }
    if (length > size() - position) {
      throw CorruptFile.truncated(
          position + length < 0 ? Long.MAX_VALUE : position + length, size());
    }
  }

  /** Returns a header, or any other small part, as a little-endian buffer. */
  default ByteBuffer header(long position, long length) throws IOException {
    require(position, length);
    byte[] bytes = new byte[FileLimits.header(length)];
    readFully(position, bytes, 0, bytes.length);
    return TensorView.wrap(bytes);
  }

  /** Returns a part as an unbuffered stream, in which skipping reads nothing. */
  default InputStream stream(long start, long length) {
    require(start, length);
    return new InputStream() {
      private long done;

      @Override
      public int read() throws IOException {
        byte[] one = new byte[1];
        return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
      }

      @Override
      public int read(byte[] into, int offset, int wanted) throws IOException {
        int count = (int) Math.min(wanted, length - done);
        if (count == 0) {
          return wanted == 0 ? 0 : -1;
        }
        readFully(start + done, into, offset, count);
        done += count;
        return count;
      }

      @Override
      public long skip(long wanted) {
        long count = Math.max(0, Math.min(wanted, length - done));
        done += count;
        return count;
      }
    };
  }
}
