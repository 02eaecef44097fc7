package io.sparktensor.internal.load;

import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.PullIterator;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Shuffles a stream: keeps a buffer filled up to a size, and takes rows from it at random. */
final class ShuffleBuffer implements PullIterator<HeldRows.Row> {
  private final PullIterator<HeldRows.Row> input;
  private final long maxBytes;
  private final long seed;
  private final List<HeldRows.Row> rows = new ArrayList<>();
  private HeldRows.@Nullable Row waiting;
  private long bytes;
  private long picks;

  ShuffleBuffer(PullIterator<HeldRows.Row> input, long maxBytes, long seed) {
    this.input = input;
    this.maxBytes = maxBytes;
    this.seed = seed;
  }

  @Override
  public HeldRows.@Nullable Row next() {
    waiting = waiting == null ? input.next() : waiting;
    while (waiting != null && (rows.isEmpty() || bytes + cost(waiting) <= maxBytes)) {
      bytes += cost(waiting);
      rows.add(waiting);
      waiting = input.next();
    }
    if (rows.isEmpty()) {
      return null;
    }
    Collections.swap(
        rows,
        (int) Long.remainderUnsigned(SeededHash.of(seed, picks++), rows.size()),
        rows.size() - 1);
    HeldRows.Row picked = rows.remove(rows.size() - 1);
    bytes -= cost(picked);
    return picked;
  }

  private static long cost(HeldRows.Row row) {
    return row.metadata(MetadataColumn.SIZE) + HeldRows.ROW_OVERHEAD;
  }
}
