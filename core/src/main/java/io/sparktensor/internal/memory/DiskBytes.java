package io.sparktensor.internal.memory;

import io.sparktensor.TensorException;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.file.Files;

/**
 * Bytes that never change, kept off the heap in a temporary file. The file has no name once it is
 * open, so its space comes back when this is collected or the process ends, however it ends.
 */
public final class DiskBytes {
  private static final int STEP = 64 << 10;

  /** Not a channel, which an interrupt of any one reader would close for all. */
  private final RandomAccessFile file;

  private final long size;

  private DiskBytes(RandomAccessFile file) throws IOException {
    this.file = file;
    this.size = file.length();
  }

  /** Reads the stream to its end, and leaves it open. */
  public static DiskBytes copyOf(InputStream in) throws IOException {
    File named = Files.createTempFile("spark-tensor-", ".bytes").toFile();
    RandomAccessFile file = new RandomAccessFile(named, "rw");
    if (!named.delete()) {
      named.deleteOnExit();
    }
    try {
      byte[] buffer = new byte[STEP];
      for (int count = in.read(buffer); count >= 0; count = in.read(buffer)) {
        try {
          file.write(buffer, 0, count);
        } catch (IOException e) {
          throw new TensorException(
              "Cannot write a temporary file in %s: %s. Free space there, or set java.io.tmpdir."
                  .formatted(named.getParent(), e.getMessage()),
              e);
        }
      }
      return new DiskBytes(file);
    } catch (IOException | RuntimeException e) {
      file.close();
      throw e;
    }
  }

  public long size() {
    return size;
  }

  /** Returns a stream that needs no closing, skips at once, and can be reset to any mark. */
  public InputStream open() {
    return new Cursor();
  }

  private synchronized int readAt(long position, byte[] into, int offset, int length)
      throws IOException {
    file.seek(position);
    return file.read(into, offset, length);
  }

  private final class Cursor extends InputStream {
    private long position;
    private long marked;

    @Override
    public int read() throws IOException {
      byte[] one = new byte[1];
      return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
    }

    @Override
    public int read(byte[] into, int offset, int length) throws IOException {
      int count = readAt(position, into, offset, length);
      position += Math.max(0, count);
      return count;
    }

    @Override
    public long skip(long wanted) {
      long count = Math.max(0, Math.min(wanted, size - position));
      position += count;
      return count;
    }

    @Override
    public int available() {
      return (int) Math.min(Integer.MAX_VALUE, size - position);
    }

    @Override
    public boolean markSupported() {
      return true;
    }

    @Override
    public synchronized void mark(int limit) {
      marked = position;
    }

    @Override
    public synchronized void reset() {
      position = marked;
    }
  }
}
