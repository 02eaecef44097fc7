package io.sparktensor.internal.block;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;

/**
 * Batching by elements. Rows of similar length share a bucket, and a bucket's batches hold as many
 * rows as fit the budget at its longest length. The number of batches then does not depend on the
 * order of the rows, so workers can agree on it once for all epochs.
 *
 * @param bounds the longest length of each bucket, ascending
 */
public record ElementBudget(String column, int elements, List<Integer> bounds)
    implements Serializable {
  /** Past the given bounds there are four buckets to each doubling, so padding adds at most 25%. */
  private static final int BUCKETS_PER_DOUBLING = 4;

  /** Checks a user's numbers, and sorts the bounds. */
  public static ElementBudget of(String column, int elements, int... bounds) {
    Arrays.stream(bounds).forEach(bound -> Checks.atLeast("A bucket's bound", bound, 1));
    List<Integer> sorted = Arrays.stream(bounds).sorted().distinct().boxed().toList();
    return new ElementBudget(column, Checks.atLeast("The element budget", elements, 1), sorted);
  }

  /** Returns the longest length in a row's bucket. */
  public int bucketOf(int length) {
    if (length > elements) {
      throw new TensorException(
          "A row of column \"%s\" has %d elements, over the budget of %d for a batch. Raise the budget, or cut the row."
              .formatted(column, length, elements));
    }
    for (int bound : bounds) {
      if (length <= bound) {
        return Math.min(bound, elements);
      }
    }
    long step = Math.max(1, Integer.highestOneBit(length) / BUCKETS_PER_DOUBLING);
    return (int) Math.min(elements, (Math.max(length, 1) + step - 1) / step * step);
  }

  public int rowsPerBatch(int bucket, int maxRows) {
    return Math.min(maxRows, elements / bucket);
  }

  @Override
  public String toString() {
    return elements + " of " + column + " in buckets " + bounds;
  }
}
