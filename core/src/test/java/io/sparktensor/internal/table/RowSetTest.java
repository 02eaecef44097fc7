package io.sparktensor.internal.table;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Arrays;
import java.util.BitSet;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Holds sets of rows to lists of them, at sizes that take every kind of Roaring's containers. */
class RowSetTest {
  @Test
  void whatDeletesLeaveIsFoundByPosition() {
    Random random = new Random(1);
    for (int round = 0; round < 40; round++) {
      int first = round % 4 == 0 ? 0 : random.nextInt(150_000);
      int count = 1 + random.nextInt(round % 3 == 0 ? 100 : 200_000);
      BitSet deleted = deletes(random, first + count + 100);
      deleted.clear(first + random.nextInt(count));
      RowSet.Builder builder = new RowSet.Builder();
      deleted.stream().forEach(builder::add);
      RowSet kept = builder.build().complement(first, count);

      int[] expected = IntStream.range(0, count).filter(row -> !deleted.get(first + row)).toArray();
      assertThat(Arrays.mismatch(kept.toArray(), expected)).isEqualTo(-1);
      assertThat(kept.size()).isEqualTo(expected.length);
      for (int stretch = 0; stretch < 4; stretch++) {
        int from = stretch == 0 ? 0 : random.nextInt(expected.length);
        int to = stretch < 2 ? expected.length : from + 1 + random.nextInt(expected.length - from);
        RowLookup lookup = kept.lookup(from, to - from);
        int[] found = IntStream.range(0, to - from).map(lookup::row).toArray();
        assertThat(Arrays.mismatch(found, Arrays.copyOfRange(expected, from, to))).isEqualTo(-1);
        int[] next = Arrays.stream(expected, from, to - 1).map(lookup::after).toArray();
        assertThat(Arrays.mismatch(next, Arrays.copyOfRange(expected, from + 1, to))).isEqualTo(-1);
        assertThat(kept.row(from)).isEqualTo(expected[from]);
      }
    }
  }

  /** Returns stretches in which no row is deleted, or a few, half, most or all. */
  private static BitSet deletes(Random random, int rows) {
    double[] shares = {0, 0.05, 0.5, 0.99, 1};
    BitSet deleted = new BitSet();
    for (int row = 0; row < rows; ) {
      double share = shares[random.nextInt(shares.length)];
      for (int end = Math.min(rows, row + 1 + random.nextInt(rows)); row < end; row++) {
        deleted.set(row, random.nextDouble() < share);
      }
    }
    return deleted;
  }
}
