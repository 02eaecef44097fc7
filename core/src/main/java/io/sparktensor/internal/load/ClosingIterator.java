package io.sparktensor.internal.load;

import static java.util.Objects.requireNonNull;

import io.sparktensor.CloseableIterator;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.PullIterator;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.Iterator;
import java.util.NoSuchElementException;
import org.jspecify.annotations.Nullable;

/**
 * Iterates over a {@link PullIterator}, and runs a clean-up at the end, at a failure, at close, or
 * when it is garbage collected.
 */
public class ClosingIterator<T> implements CloseableIterator<T> {
  private static final Cleaner CLEANER = Cleaner.create();

  private final PullIterator<T> source;
  private final Cleaner.Cleanable stop;
  private volatile boolean ended;
  private volatile boolean closed;
  private boolean handedOut;
  private @Nullable T next;
  private @Nullable RuntimeException failure;

  /** Neither argument may refer to this iterator, or it is never collected. */
  public ClosingIterator(PullIterator<T> source, Runnable stop) {
    this.source = source;
    this.stop = CLEANER.register(this, stop);
  }

  @Override
  public final Iterator<T> iterator() {
    if (ended && handedOut) {
      throw new TensorException(
          "This single pass is used up, so a second loop over it would give nothing. Start another, as with epoch(n).");
    }
    return this;
  }

  @Override
  public final boolean hasNext() {
    if (failure != null) {
      throw failure;
    }
    if (closed && !ended) {
      throw new TensorException("This iterator was closed before its end. Open another one.");
    }
    if (next == null && !ended) {
      try {
        next = source.next();
        ended = next == null;
      } catch (RuntimeException e) {
        failure = e;
        throw e;
      } finally {
        if (next == null) {
          stop.clean();
        }
        Reference.reachabilityFence(this);
      }
    }
    return next != null;
  }

  @Override
  public final T next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    }
    T item = requireNonNull(next);
    next = null;
    handedOut = true;
    handingOut(item);
    return item;
  }

  /** Called when {@link #next} returns an item, and not when {@link #hasNext} fetches it ahead. */
  protected void handingOut(T item) {}

  @Override
  public void close() {
    closed = true;
    stop.clean();
  }
}
