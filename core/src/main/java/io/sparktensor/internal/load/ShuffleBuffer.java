package io.sparktensor.internal.load;

import io.sparktensor.internal.column.Source;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Shuffles a stream: fills a buffer up to a size, and from then on makes room at random. */
final class ShuffleBuffer implements Source<Records>, AutoCloseable {
  private final RowStream input;
  private final long maxBytes;
  private final long seed;
  private final HeldRows held;
  private final List<Records> rows = new ArrayList<>();
  private @Nullable Records waiting;
  private long bytes;
  private long picks;

  ShuffleBuffer(Source<Records> input, long maxBytes, long seed) {
    this.input = new RowStream(input);
    this.maxBytes = maxBytes;
    this.seed = seed;
    this.held =
        new HeldRows(
            "A shuffle buffer of " + maxBytes + " bytes",
            "Use a smaller one, a larger heap, or shuffle(seed), which uses the disk.");
  }

  @Override
  public @Nullable Records next() {
    waiting = waiting == null ? input.next() : waiting;
    while (waiting != null && (rows.isEmpty() || bytes + cost(waiting) <= maxBytes)) {
      held.add(waiting);
      bytes += cost(waiting);
      rows.add(waiting);
      waiting = input.next();
    }
    if (rows.isEmpty()) {
      return null;
    }
    Collections.swap(
        rows, (int) Long.remainderUnsigned(Mix.of(seed, picks++), rows.size()), rows.size() - 1);
    Records picked = rows.remove(rows.size() - 1);
    held.remove(picked);
    bytes -= cost(picked);
    return picked;
  }

  private static long cost(Records row) {
    return row.bytes(0) + HeldRows.ROW_OVERHEAD;
  }

  @Override
  public void close() {
    held.close();
    rows.clear();
  }
}
