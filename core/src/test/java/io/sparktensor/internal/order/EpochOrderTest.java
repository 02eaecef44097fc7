package io.sparktensor.internal.order;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.internal.table.StoredTable;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class EpochOrderTest {
  /**
   * Python's test_mixing.py has the same blocks and the same number, and holds them to the rules.
   */
  @Test
  void theStripesOfALargeUnevenTableArePythons() {
    List<StoredTable.Extent> blocks =
        IntStream.range(0, 2000)
            .map(i -> 1 + i * 7919 % 90_000)
            .mapToObj(rows -> new StoredTable.Extent(rows, 700L * rows))
            .toList();
    EpochOrder order =
        new EpochOrder(blocks, new EpochOrder.Settings(true, 7, 4, 1L << 30, 640, false), 3);
    long total = blocks.stream().mapToLong(StoredTable.Extent::rows).sum();
    long hash = 0;
    for (int window = 0; window <= order.windowAt(total - 1); window++) {
      for (WindowLayout.Stripe each : order.stripes(window)) {
        long mixed =
            order.edge(window)
                + 3L * order.block(each.slot())
                + 5 * each.first()
                + 7 * each.length();
        hash = (hash * 31 + mixed) % 1_000_000_007;
      }
    }
    assertThat(hash).isEqualTo(118581779);
  }
}
