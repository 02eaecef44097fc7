package io.sparktensor.internal.formats;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SeekableByteChannel;
import java.nio.file.Files;
import java.nio.file.Path;

/** A file on any {@code java.nio} file system. */
public final class ChannelBytes implements FileBytes {
  /** A channel copies through a native buffer, which at this size stays in the CPU's cache. */
  private static final int STEP = 128 << 10;

  private final long size;
  private final SeekableByteChannel channel;

  public ChannelBytes(Path path) throws IOException {
    this.size = Files.size(path);
    this.channel = Files.newByteChannel(path);
  }

  @Override
  public long size() {
    return size;
  }

  @Override
  public void readFully(long position, byte[] into, int offset, int length) throws IOException {
    channel.position(position);
    int done = 0;
    while (done < length) {
      int count = channel.read(ByteBuffer.wrap(into, offset + done, Math.min(STEP, length - done)));
      if (count < 0) {
        throw new EOFException();
      }
      done += count;
    }
  }

  @Override
  public void close() throws IOException {
    channel.close();
  }
}
