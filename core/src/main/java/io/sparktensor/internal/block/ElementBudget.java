package io.sparktensor.internal.block;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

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

  /** Returns the longest length of every bucket, in ascending order. */
  public int[] allBuckets() {
    IntStream.Builder buckets = IntStream.builder();
    for (int longest = 0; longest < elements; ) {
      longest = bucketOf(longest + 1);
      buckets.add(longest);
    }
    return buckets.build().toArray();
  }

  /** Refuses a column that is absent, or that has no elements to count. */
  public ColumnType columnAmong(List<ColumnType> columns) {
    ColumnType type =
        columns.stream()
            .filter(each -> each.name().equals(column))
            .findFirst()
            .orElseThrow(
                () -> Checks.noColumn(column, columns.stream().map(ColumnType::name).toList()));
    if (type.form() == ColumnType.Form.OTHER) {
      throw new TensorException(
          "Column \"%s\" has no elements to count. Give the budget a column of tensors or arrays."
              .formatted(column));
    }
    return type;
  }

  /** Returns the number of elements in a row, which is 0 for a null. */
  public static long elementsOf(Block block, int column, int row, RowPointer scratch) {
    ColumnType type = block.schema().columns().get(column);
    TensorView anyFill =
        type.isTensor() ? null : TensorView.allocate(type.spec().dtype().orElseThrow());
    try {
      return block.locate(column, row, scratch, anyFill) ? scratch.size : 0;
    } catch (TensorException e) {
      throw Failures.inColumn(type.name(), e);
    }
  }

  public int rowsPerBatch(int bucket, int maxRows) {
    return Math.min(maxRows, elements / bucket);
  }

  @Override
  public String toString() {
    return elements + " of " + column + " in buckets " + bounds;
  }
}
