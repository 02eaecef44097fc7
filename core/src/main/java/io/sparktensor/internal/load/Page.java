package io.sparktensor.internal.load;

import io.sparktensor.internal.batch.Chunk;
import io.sparktensor.internal.tensor.Span;
import io.sparktensor.internal.tensor.View;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Records that lie end to end in one buffer, each behind its length. */
public final class Page implements Chunk {
  /** The bytes in front of each record. */
  public static final int FRAME = Integer.BYTES;

  private final RecordLayout layout;
  private final ByteBuffer buffer;
  private final int[] starts;
  private final int rows;
  private final Runnable free;
  private final AtomicInteger holders = new AtomicInteger(1);

  /**
   * @param starts where each record's frame starts
   * @param free runs at the last {@link #release}
   */
  Page(RecordLayout layout, ByteBuffer buffer, int[] starts, int rows, Runnable free) {
    this.layout = layout;
    this.buffer = buffer;
    this.starts = starts;
    this.rows = rows;
    this.free = free;
  }

  /** Returns the page that {@link #toBytes} came from. */
  public static Page of(RecordLayout layout, byte[] bytes) {
    ByteBuffer buffer = View.wrap(bytes);
    int[] starts =
        IntStream.iterate(0, at -> at < bytes.length, at -> at + FRAME + buffer.getInt(at))
            .toArray();
    return new Page(layout, buffer, starts, starts.length, () -> {});
  }

  public byte[] toBytes() {
    byte[] bytes = new byte[starts[rows - 1] + FRAME + length(rows - 1)];
    buffer.get(0, bytes);
    return bytes;
  }

  @Override
  public int rows() {
    return rows;
  }

  @Override
  public long bytes(int row) {
    return length(row);
  }

  @Override
  public boolean locate(int column, int row, Span span, @Nullable View fill) {
    return layout.locate(column, buffer, starts[row] + FRAME, span, fill);
  }

  @Override
  public @Nullable Object value(int column, int row) {
    return layout.value(column, buffer, starts[row] + FRAME, length(row));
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

  private int length(int row) {
    return buffer.getInt(starts[row]);
  }
}
