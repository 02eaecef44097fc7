package io.sparktensor.internal.block;

import io.sparktensor.TensorException;
import java.io.IOException;
import java.util.Objects;
import java.util.function.LongUnaryOperator;

/** The steps by which a {@link Spool}'s rows get their canonical order. */
final class SpoolSorter {
  private final SpoolBlocks blocks;
  private final RowOrder order;

  /** Sorts the rows by {@code key} of their ids, in {@code file}. */
  SpoolSorter(SpoolBlocks blocks, TempFile file, LongUnaryOperator key) throws IOException {
    this.blocks = blocks;
    this.order = new RowOrder(file, blocks.list(), key);
  }

  /**
   * Refuses a key that is there twice. Two keys with one hash, about once in 2^64 pairs, are
   * ordered by their rows' hashes.
   */
  void breakTies(String key, int column) {
    for (long pair = 1; pair < blocks.rows(); pair++) {
      if (order.key(pair - 1) == order.key(pair)) {
        long left = order.row(pair - 1);
        long right = order.row(pair);
        if (Objects.deepEquals(blocks.value(column, left), blocks.value(column, right))) {
          throw new TensorException(
              "The key column \"%s\" holds a value twice. Name a column that is unique, or none."
                  .formatted(key));
        }
        if (hash(left) > hash(right)) {
          order.set(pair - 1, order.key(pair), right);
          order.set(pair, order.key(pair), left);
        }
      }
    }
  }

  /** Returns what the rows at some positions add to the spool's fingerprint. */
  long fingerprint(long from, long to) {
    long sum = 0;
    for (long pair = from; pair < to; pair++) {
      sum += SeededHash.of(id(order.row(pair)), hash(order.row(pair)));
    }
    return sum;
  }

  /** Puts the rows at some positions in the order of their ids. */
  void sortById(long from, long to) {
    for (long pair = from; pair < to; pair++) {
      order.set(pair, id(order.row(pair)), order.row(pair));
    }
    order.sort(from, to);
  }

  /** Ends the sorting, and returns the order of the rows at some positions. */
  RowOrder keep(long from, long to) {
    order.keep(from, to - from);
    return order;
  }

  private long id(long row) {
    return blocks.metadata(MetadataColumn.ID, row);
  }

  private long hash(long row) {
    return blocks.metadata(MetadataColumn.HASH, row);
  }
}
