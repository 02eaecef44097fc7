package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import java.util.concurrent.atomic.AtomicLong;

/** Counts the heap that one stage's waiting rows take, against a limit for the whole JVM. */
final class HeldRows implements AutoCloseable {
  /**
   * The objects around each held row. It counts towards a buffer's size, so it must never change.
   */
  static final int ROW_OVERHEAD = 192;

  private static final AtomicLong TOTAL = new AtomicLong();

  private final long limit = Runtime.getRuntime().maxMemory() / 3;
  private final String holder;
  private final String remedy;
  private long bytes;

  HeldRows(String holder, String remedy) {
    this.holder = holder;
    this.remedy = remedy;
  }

  /** Takes a row from {@link RowStream}. */
  void add(Records row) {
    if (change(row.detachedBytes(0) + ROW_OVERHEAD) > limit) {
      throw new TensorException(
          "%s does not fit: the rows that this JVM's loaders hold may take %d bytes, a third of its heap. %s"
              .formatted(holder, limit, remedy));
    }
  }

  void remove(Records row) {
    change(-row.detachedBytes(0) - ROW_OVERHEAD);
  }

  @Override
  public void close() {
    change(-bytes);
  }

  private long change(long amount) {
    bytes += amount;
    return TOTAL.addAndGet(amount);
  }
}
