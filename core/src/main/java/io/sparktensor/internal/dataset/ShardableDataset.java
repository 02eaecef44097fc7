package io.sparktensor.internal.dataset;

import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.StepSchedule;
import java.io.Serializable;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Rows that workers share out with no Spark: opened data, or a recipe. */
public interface ShardableDataset {
  /** Returns what it is, such as "a snapshot". */
  String kind();

  String identity();

  List<ColumnType> columns();

  /** Returns those of an epoch. */
  long rows();

  /** Returns those of an epoch in some order, which may be a few more. */
  default long rows(EpochOrder.Settings settings) {
    return rows();
  }

  /** Returns whether it is a recipe in which every epoch has all rows of all sources. */
  default boolean untilAll() {
    return false;
  }

  /** Returns how many times larger than in their files its blocks are, through their text. */
  long textScale();

  /** Refuses a cache that cannot hold the present and the next window of so many lanes. */
  void requireRoom(EpochOrder.Settings settings, int lanes);

  Reader reader(EpochOrder.Settings settings, int epoch);

  /** Returns what another JVM needs to open the same. */
  Opener reference();

  interface Opener extends Serializable {
    ShardableDataset open();
  }

  /** One pass. One thread uses it. */
  interface Reader extends AutoCloseable {
    /**
     * Adds the rows of a run. They last until what it gives to {@code releases} has been run.
     *
     * @param ahead whether more of the lane will be read
     */
    void select(
        StepSchedule.Run run, boolean ahead, RowSelection into, Consumer<Runnable> releases);

    /** Returns what tells apart the rows since the last call; null if their blocks do. */
    default @Nullable Drawn drawn() {
      return null;
    }

    /** Nothing may be reading its rows. */
    @Override
    void close();
  }

  /**
   * What a recipe knows of a batch's rows, of which filler repeats the first.
   *
   * @param label the name of a column to add, with each row's source
   */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  record Drawn(long[] numbers, int sources, @Nullable String label) {
    /** Returns what stands in for a row's id, since a row may come twice. */
    public long number(int row) {
      return numbers[row % numbers.length];
    }

    public long source(int row) {
      return number(row) % sources;
    }
  }
}
