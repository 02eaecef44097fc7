package io.sparktensor.internal.load;

import io.sparktensor.internal.tensor.View;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;

/** Framed records that lie end to end in one buffer. */
public final class Page extends Records {
  private static final int[] ONE_ROW = {0};

  private final ByteBuffer buffer;
  private final int[] frames;
  private final int rows;
  private final Runnable free;
  private final AtomicInteger holders = new AtomicInteger(1);

  /**
   * @param free runs at the last {@link #release}
   */
  Page(RecordLayout layout, ByteBuffer buffer, int[] frames, int rows, Runnable free) {
    super(layout);
    this.buffer = buffer;
    this.frames = frames;
    this.rows = rows;
    this.free = free;
  }

  /** Returns the page that {@link #toBytes} came from. */
  public static Page of(RecordLayout layout, byte[] bytes) {
    ByteBuffer buffer = View.wrap(bytes);
    int[] frames =
        IntStream.iterate(
                0, at -> at < bytes.length, at -> at + Framer.FRAME + Framer.length(buffer, at))
            .toArray();
    return new Page(layout, buffer, frames, frames.length, () -> {});
  }

  public byte[] toBytes() {
    byte[] bytes = new byte[frames[rows - 1] + Framer.FRAME + (int) bytes(rows - 1)];
    buffer.get(0, bytes);
    return bytes;
  }

  @Override
  public int rows() {
    return rows;
  }

  @Override
  ByteBuffer buffer(int row) {
    return buffer;
  }

  @Override
  int frame(int row) {
    return frames[row];
  }

  @Override
  Records detach(int row) {
    if (rows == 1 && buffer.hasArray()) {
      return this;
    }
    byte[] copy = new byte[Framer.FRAME + (int) bytes(row)];
    buffer.get(frames[row], copy);
    return new Page(layout(), View.wrap(copy), ONE_ROW, 1, () -> {});
  }

  @Override
  long detachedBytes(int row) {
    return bytes(row);
  }

  @Override
  public void retain() {
    holders.incrementAndGet();
  }

  @Override
  public void release() {
    if (holders.decrementAndGet() == 0) {
      free.run();
    }
  }
}
