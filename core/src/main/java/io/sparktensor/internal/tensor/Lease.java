package io.sparktensor.internal.tensor;

import io.sparktensor.TensorException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The right to read borrowed memory. Readers bracket each read with {@link #enter} and {@link
 * #exit}, and the owner calls {@link #end} before it reuses or frees the memory, so that no thread
 * ever reads another batch's bytes.
 */
public final class Lease {
  /** The lease on memory that the garbage collector owns. */
  public static final Lease FOREVER = new Lease();

  private static final int ENDED = Integer.MIN_VALUE;

  /** The number of readers, with the sign bit set once the lease has ended. */
  private final AtomicInteger state = new AtomicInteger();

  public void enter() {
    if (this != FOREVER && state.getAndIncrement() < 0) {
      state.decrementAndGet();
      throw new TensorException(
          "This is a view of a batch that has ended, and its memory is in other use. Call copy() on a tensor inside the function to keep it.");
    }
  }

  public void exit() {
    if (this != FOREVER) {
      state.decrementAndGet();
    }
  }

  /** Runs {@code reader} while the memory is certain to stay. */
  public <T extends @Nullable Object> T during(Supplier<T> reader) {
    enter();
    try {
      return reader.get();
    } finally {
      exit();
    }
  }

  /** Refuses new readers, and waits for those under way. */
  public void end() {
    state.updateAndGet(readers -> readers | ENDED);
    while (state.get() != ENDED) {
      Thread.onSpinWait();
    }
  }
}
